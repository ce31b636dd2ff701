"""All that a run knows of LangChain. It reaches the engine through `plugin.py`, and imports LangChain on use."""
