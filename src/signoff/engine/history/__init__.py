"""Reading a thread's past, editing its state, and forking it."""
