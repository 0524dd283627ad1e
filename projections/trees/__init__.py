"""The tree views and the context index, with their queries."""
