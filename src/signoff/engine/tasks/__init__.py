"""Running the user's code: a node's task, and the calls made inside it."""
