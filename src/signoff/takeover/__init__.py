"""Turning LangGraph's stored threads into signoff's, which takes their graph.

`steps`, `state`, `tasks` and `questions` each translate one side of a checkpoint, `threads` puts a thread together, and
`storing` writes it. `plugin` does that at a thread's first use, and `bulk` for all.
"""
