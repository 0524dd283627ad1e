"""A checkpointer for LangGraph, and running a graph as a job."""

from tasktrail.adapters.frameworks import extras

extras.require("langgraph", "langgraph")

from tasktrail.adapters.frameworks.langgraph.running import run_graph
from tasktrail.adapters.frameworks.langgraph.saver import TasktrailSaver

__all__ = ["TasktrailSaver", "run_graph"]
