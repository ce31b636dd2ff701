"""Everything that is stored: one store, with SQLite and PostgreSQL as its dialects."""
