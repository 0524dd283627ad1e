"""The ways in from Python: `connect`, `embedded` and `testing`.

This is the wiring that joins a client or a worker to a transport, a server and the agent.
"""
