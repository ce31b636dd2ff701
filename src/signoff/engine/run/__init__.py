"""One call of a graph: opening its thread, the loop of steps, and leaving the thread."""
