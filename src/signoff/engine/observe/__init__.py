"""What a run tells others: streams, callbacks, traces and logs."""
