"""Where the engine meets databases, NATS, the command line and Python programs."""
