"""The writer and its units of work. It imports no command and no reaction."""
