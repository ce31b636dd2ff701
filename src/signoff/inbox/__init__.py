"""The service that asks, lists and decides questions, and the users who may. It needs no engine."""
