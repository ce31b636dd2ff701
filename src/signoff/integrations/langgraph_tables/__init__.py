"""Taking over the threads and items in LangGraph's SQLite and PostgreSQL tables.

`tables` reads rows and `values` decodes them. `steps`, `state`, `tasks` and `questions` each translate one side of a
checkpoint, and `threads` puts a thread together. `takeover` does that at a thread's first use, and `bulk` for all.
"""
