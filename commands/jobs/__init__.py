"""The commands and reactions of jobs."""
