"""Erasing, retiring, and the rules for both."""
