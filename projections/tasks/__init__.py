"""The projections of tasks, activations and runs, and the queries on them."""
