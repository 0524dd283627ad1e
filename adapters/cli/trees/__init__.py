"""`tasktrail tree …` and `tasktrail chat`."""
