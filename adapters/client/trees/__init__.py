"""Trees, tools and files, for clients and for the code of jobs."""
