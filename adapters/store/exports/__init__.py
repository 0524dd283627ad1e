"""The files that are made from a log: exports, extracts and signed heads."""
