"""How a run writes: staged in a journal, committed in batches, under a claim on its thread."""
