"""Finding what an erasure or retention takes, and the queries about both."""
