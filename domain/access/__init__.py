"""Who may do what: roles, teams, tokens and quotas."""
