"""The server of one namespace. NATS, HTTP and the embedded engine all pass requests to it."""
