"""What the engine knows of a thread that LangGraph began."""

from typing import Final

IMPORTED: Final = "imported"
"""A record under this word says that LangGraph began its task or call. What is inside is then counted as it was there:
`@task` calls of all names together, and the questions and subgraphs of tool calls with those of their node."""
UNFOLDED: Final = "+:"
"""Before a state's key: the writes that make its value, for a subgraph whose reducer was not at hand."""

FUNCTION_NAMES: set[str] = set()
"""The names of this process's `@task` and `@entrypoint` functions. LangGraph's rows have only a digest of one."""
