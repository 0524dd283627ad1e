"""Everything that talks to a language model: ordinary tools and jobs, built on the SDK."""
