"""What leaves the database as a file: exports, extracts and signed heads."""
