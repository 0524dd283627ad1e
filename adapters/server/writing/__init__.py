"""The server's write side: the writer's thread, its queue, and the timing of leases."""
