"""Asking what happened and why, and proving that the answer was not altered."""
