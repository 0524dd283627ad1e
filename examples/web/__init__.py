"""A web app in which each customer talks with an agent. See docs/fastapi.md."""
