"""A real, very small language model on loopback, for the full check."""
