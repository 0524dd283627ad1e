"""Recording what model calls have cost."""
