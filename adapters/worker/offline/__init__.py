"""The offline lane: each run in a subprocess of its own, which a worker supervises."""
