"""A shop's back office with sample work, to try the console on and to test it with."""
