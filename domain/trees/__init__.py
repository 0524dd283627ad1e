"""Trees: immutable nodes, the calls among them, and the tools that those name."""
