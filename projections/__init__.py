"""Tables that are pure functions of the log, the queries over them, and audit."""
