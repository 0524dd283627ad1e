"""What the writer does besides commands: reactions, timers, and handing jobs to workers."""

from tasktrail.commands import timers
from tasktrail.commands.engine.rules import Rules
from tasktrail.commands.jobs.dispatch import Dispatcher
from tasktrail.commands.reactions import REACTIONS

RULES = Rules(REACTIONS, timers.prepare, timers.fire, Dispatcher)
