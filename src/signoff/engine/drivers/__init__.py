"""Carrying out the requests that the engine's generators yield, by calling or by awaiting."""
