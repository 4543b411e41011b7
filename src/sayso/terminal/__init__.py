"""Shows runs and pauses in a terminal, and asks a person about them."""
