"""The commands on tasks, runs, inbound messages, contacts, stored functions and reviews."""
