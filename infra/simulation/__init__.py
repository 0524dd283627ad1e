"""A deterministic simulation of the writer. `python -m infra.simulation` runs it."""
