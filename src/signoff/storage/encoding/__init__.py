"""Values to bytes and back, whole or as changes."""
