"""Users' own projections, and what is reported about all projections."""
