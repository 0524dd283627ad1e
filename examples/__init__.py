"""Small applications that run as they are."""
