"""Erasure, retention and legal holds: what is selected, and what has to go with it."""
