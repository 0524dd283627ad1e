"""Commands, their handlers, the reactions between aggregates, and the writer."""
