"""`approve()` and `once()`."""
