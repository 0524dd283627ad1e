"""The commands and reactions of trees."""
