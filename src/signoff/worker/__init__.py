"""Finishing due threads, minding deadlines and sending notices."""
