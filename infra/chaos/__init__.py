"""Kill, freeze and cut off each part of a real cluster under load, and then check the log."""
