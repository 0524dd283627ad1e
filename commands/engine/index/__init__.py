"""What the writer looks up without reading every aggregate: ready jobs, timers, joins and more."""
