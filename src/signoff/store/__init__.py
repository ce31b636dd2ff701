"""Long-term memory: values under a namespace and a key, shared by all threads."""
