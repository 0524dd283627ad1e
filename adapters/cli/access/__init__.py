"""The commands on who may do what: roles, teams, tokens, quotas and NATS logins."""
