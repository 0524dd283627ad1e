"""Kill and freeze each part of a real cluster under load, and then check the log."""
