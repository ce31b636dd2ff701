"""Encoded values as changes to earlier ones."""
