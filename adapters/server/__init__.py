"""The server of one namespace, apart from any transport."""
