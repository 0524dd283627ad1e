"""What `serve` runs around a server: standing by, signing heads, and reporting its health."""
