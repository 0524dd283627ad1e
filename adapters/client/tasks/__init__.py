"""Tasks, for clients and for code inside a job."""
