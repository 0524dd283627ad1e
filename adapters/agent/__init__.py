"""Everything that talks to a language model. The agent is a set of ordinary tools and jobs.

`catalog.py` lists them. In a tree, `entry.py` decides what to ask, `completion.py` asks the model
and appends its tool calls, and the entry node runs again after those. `context/` turns the tree
into what the model is shown, and `models/` sends that through Pydantic AI.
"""
