"""Other libraries' agents, run as jobs. Like users' own code, these only call `ctx` and clients."""
