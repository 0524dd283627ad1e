"""NATS: the server's subscription, the client's transport, and a private nats-server."""
