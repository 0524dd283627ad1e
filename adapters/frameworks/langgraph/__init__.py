"""LangGraph: checkpoints in a thread, and a graph's run as steps of a job."""
