"""The commands on what model calls use: budgets, prices and usage."""
