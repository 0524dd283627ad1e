"""Events, their stored bytes, and the hash chain over them."""
