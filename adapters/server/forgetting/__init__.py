"""The background work of forgetting: deleting what is listed, and sweeping for retention."""
