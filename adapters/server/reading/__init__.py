"""The server's read side: feeding the projections, and answering queries from them."""
