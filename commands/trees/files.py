"""Registering files, and sharing them with the readers of the nodes that name them."""

from collections.abc import Iterable, Mapping

from pydantic import PrivateAttr, model_validator

from tasktrail.commands.jobs.guards import LeaseCommand, leased_job
from tasktrail.commands.requests import Reply
from tasktrail.commands.unit import Unit
from tasktrail.domain.access import Caller
from tasktrail.domain.events import Blob, Event
from tasktrail.domain.messages import Command, Destination, Digest, Name
from tasktrail.domain.trees import files, views
from tasktrail.domain.trees.drafts import base64url
from tasktrail.domain.values import BadValue


class RegisterFile(Command):
    """Register bytes, sent in base64 as `data`, or ahead with `blob.put` under their `digest`.

    The same bytes give the same file, and an owner's first name and type for them stand.
    """

    name: Name
    type: Name = "application/octet-stream"
    data: str | None = None
    digest: Digest | None = None
    destination: Destination | None = None
    _stored: Blob = PrivateAttr()
    """Set by the server, which stores the bytes before the writer hears of them."""

    @model_validator(mode="after")
    def _one_of_them(self) -> "RegisterFile":
        if (self.data is None) == (self.digest is None):
            raise BadValue("needs either data or digest, and not both")
        return self


class RegisterFileFromJob(RegisterFile, LeaseCommand):
    """As `file.register`, for the leased job's owner."""


def register(unit: Unit, command: RegisterFile) -> Reply:
    return _register(unit, unit.caller, command, {})


def register_from_job(unit: Unit, command: RegisterFileFromJob) -> Reply:
    job = leased_job(unit, command)
    return _register(unit, unit.world.access.acting_for(job.owner), command, job.tags)


def _register(unit: Unit, caller: Caller, command: RegisterFile, tags: dict[str, str]) -> Reply:
    owner, blob = caller.owner_for(command.destination), command._stored
    name = files.stream(owner, base64url(bytes.fromhex(blob.digest)))
    if unit.world.state.find(name) is None:
        registered = files.FileRegistered(
            name=command.name, type=command.type, data_blob=blob if blob.size else None
        )
        unit.emit(name, registered, owner, tags)
    return views.of_file(unit.world.state.recall(name, 1))


def _sources(caller: Caller, owner: str, file_id: str) -> list[str]:
    return [files.stream(party, file_id) for party in (owner, caller.name, *sorted(caller.parties))]


def _registration(unit: Unit, caller: Caller, owner: str, file_id: str) -> Event | None:
    state = unit.world.state
    found = next(filter(state.find, _sources(caller, owner, file_id)), None)
    return state.recall(found, 1) if found else None


def require_registered(unit: Unit, caller: Caller, owner: str, fields: Mapping[str, str]) -> None:
    """`fields` has the place in the request of each file's id. Knowing an id is not enough."""
    unit.world.state.load(name for file_id in fields for name in _sources(caller, owner, file_id))
    for file_id, field in fields.items():
        if not any(map(unit.world.state.find, _sources(caller, owner, file_id))):
            raise files.no_such_file(file_id, field)


def share(
    unit: Unit,
    caller: Caller,
    owner: str,
    file_ids: Iterable[str],
    readers: list[str],
    tags: dict[str, str],
) -> None:
    state = unit.world.state
    wanted = [(reader, file_id) for file_id in file_ids for reader in readers]
    state.load(files.stream(*pair) for pair in wanted)
    for reader, file_id in wanted:
        if state.find(files.stream(reader, file_id)) is None:
            source = _registration(unit, caller, owner, file_id)
            assert source, "vetting has found it"
            unit.emit(files.stream(reader, file_id), source.body, reader, tags)
