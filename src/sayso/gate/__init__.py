"""The life of a call: it is proposed, judged, decided if need be, claimed, run and reported."""
