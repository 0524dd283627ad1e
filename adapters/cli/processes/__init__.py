"""The commands that keep running: `serve`, `worker` and `run`."""
