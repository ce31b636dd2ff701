"""LangGraph's own SQLite and PostgreSQL tables, as far as they can be handled without a graph.

`tables` reads rows and `values` decodes them. `ledger` knows which threads have come over, and `items` brings items.
"""
