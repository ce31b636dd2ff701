"""The public savers, under LangGraph's module paths. What they do is in `signoff.storage`."""
