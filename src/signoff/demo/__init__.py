"""The graphs of `signoff demo`. They have no checkpointer: the command attaches its database."""
