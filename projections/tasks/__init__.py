"""Tasks, Activations, Runs and OutboundOperations, and the queries on them."""
