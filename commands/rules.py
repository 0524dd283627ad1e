"""What the writer does besides commands: reactions, timers, chores, and handing jobs to workers."""

from functools import partial

from tasktrail.commands import chores, timers
from tasktrail.commands.engine.rules import Rules
from tasktrail.commands.jobs.dispatch import Dispatcher
from tasktrail.commands.reactions import REACTIONS
from tasktrail.commands.trees.tool_calls import begin_if_quick

_DISPATCHER = partial(Dispatcher, begin_if_quick)
RULES = Rules(REACTIONS, timers.prepare, timers.fire, _DISPATCHER, chores.advance)
