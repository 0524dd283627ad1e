"""What a release promises to keep: its public surface, and the logs that it has written."""
