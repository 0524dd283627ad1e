"""Taking forgotten events out of the store, and keeping what the chain needs of them."""
