"""The database: one store over SQLite and PostgreSQL, with its codec, deltas, claims and migrations."""
