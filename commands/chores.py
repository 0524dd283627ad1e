"""Doing the next slice of a chore."""

from collections.abc import Callable

from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs import batches, dooming
from tasktrail.commands.trees import importing
from tasktrail.domain.log import chores
from tasktrail.domain.log.chores import Chore

_SLICES: dict[chores.Kind, Callable[[Unit, Chore], chores.Advanced]] = {
    "batch": batches.spawn_slice,
    "cancel": dooming.cancel_slice,
    "import": importing.import_slice,
}


def advance(unit: Unit, chore: Chore) -> None:
    unit.emit(chore.stream, _SLICES[chore.kind](unit, chore))
    if chore.done >= chore.parts and not chore.doomed:
        unit.emit(chore.stream, chores.Ended())
