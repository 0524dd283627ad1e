"""What crosses the wire: messages, values, times and errors."""
