"""The service that starts, resumes, edits and reads threads for an actor."""
