"""The server's write side: the writer's thread, the way into it, and the clock of leases."""
