"""The log on PostgreSQL, and the election of its writer."""
