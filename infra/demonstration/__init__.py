"""The demo, which kills a process in the middle of a job. `infra/demo` runs it."""
