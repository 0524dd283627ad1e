"""Asking whether a quota would refuse a spawn, before the server decodes its large input."""

from tasktrail.commands.access import quotas
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access.who import SERVER
from tasktrail.domain.jobs.job import keyed_id
from tasktrail.domain.log import receipts
from tasktrail.domain.wire.messages import Destination, Done, Message, Name


class RoomToSpawn(Message):
    command_id: Name | None = None
    key: Name | None = None
    debounce_key: Name | None = None
    destination: Destination | None = None


def _check_room(unit: Unit, spawn: RoomToSpawn) -> Reply:
    owner = unit.caller.owner_for(spawn.destination)
    # A spawn that merges needs no room, and only the whole request says whether it does.
    if not (quotas.has_room(unit, owner) or spawn.debounce_key or _is_repeat(unit, spawn)):
        quotas.require_jobs(unit, owner)
    return {}


def _is_repeat(unit: Unit, spawn: RoomToSpawn) -> bool:
    """A repeat gets its first result, even if the quota is full by now."""
    if spawn.command_id and unit.exists(receipts.stream(unit.principal, spawn.command_id)):
        return True
    return bool(spawn.key and unit.job(keyed_id(unit.log_id, unit.principal, spawn.key)))


CHECK_ROOM = Decision("job.spawn", RoomToSpawn, Done, _check_room, who=SERVER)
