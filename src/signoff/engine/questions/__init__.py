"""Asking, resuming, and the ledger of a step's questions."""
