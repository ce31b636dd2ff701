"""`approve()`, `once()` and the inbox."""
