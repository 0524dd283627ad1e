"""What a handler can do through its `ctx`."""
