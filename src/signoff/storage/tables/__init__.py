"""One module for each table, with all of its SQL."""
