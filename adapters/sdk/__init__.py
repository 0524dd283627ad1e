"""The ways in from Python: `connect`, `embedded` and `testing`. They join the other parts."""
