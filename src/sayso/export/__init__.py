"""Exports the record as JSON Lines, CSV or XLSX, for the server and the command line alike.

`entries` reads the ledger, `rows` lays an entry out in columns, and `files` turns entries into the bytes of a file.
"""
