"""The projections of jobs, steps, handlers, sends and usage, and the queries on them."""
