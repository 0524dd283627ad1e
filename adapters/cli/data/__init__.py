"""`tasktrail data …`: erasing, retention and legal holds."""
