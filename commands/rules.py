"""What the writer does besides commands: reactions, timers, chores, and handing jobs to workers."""

from tasktrail.commands import chores, timers
from tasktrail.commands.engine.rules import Rules
from tasktrail.commands.jobs.dispatch import Dispatcher
from tasktrail.commands.reactions import REACTIONS

RULES = Rules(REACTIONS, timers.prepare, timers.fire, Dispatcher, chores.advance)
