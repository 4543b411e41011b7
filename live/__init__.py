"""Runs the templates on a real language model, with a reviewer who edits or rejects. Start it with `make live`."""
