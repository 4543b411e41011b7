"""Replaces sensitive values with masks in what leaves sayso, and puts them back into an edit.

Nothing here reads the ledger. `ledger/secrets.py` stores each thread's secrets, and applies them to its records.
"""
