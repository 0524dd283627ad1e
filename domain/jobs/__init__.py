"""Jobs: durable executions of named handlers."""
