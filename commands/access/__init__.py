"""The commands on roles, teams, tokens and quotas."""
