"""Connections, the two SQL dialects and the migrations."""
