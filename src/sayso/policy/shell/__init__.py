"""Reads a line of shell into the commands that it would run. Nothing here runs one."""
