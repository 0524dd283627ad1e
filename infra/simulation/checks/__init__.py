"""What must be true of a simulated log, whichever faults have occurred."""
