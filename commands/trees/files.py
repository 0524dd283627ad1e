"""Registering files, and sharing them with the readers of the nodes that name them."""

from collections.abc import Iterable, Mapping

from pydantic import PrivateAttr, model_validator

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.jobs.events import FileUsed
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log import restrictions
from tasktrail.domain.log.events import Blob, Event
from tasktrail.domain.log.restrictions import Restriction
from tasktrail.domain.trees import files, views
from tasktrail.domain.trees.ids import base64url
from tasktrail.domain.trees.tree import Tree
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Destination, Digest, Name
from tasktrail.domain.wire.values import BadValue

NOT_STORED = "file_not_stored"


class RegisterFile(Command):
    """Register a file. Send its bytes as base64 `data`, or upload them first and give `digest`.

    `blob.put` does the upload. The same bytes always give the same file, which keeps the name and
    type that its owner first gave it.
    """

    name: Name
    type: Name = "application/octet-stream"
    data: str | None = None
    digest: Digest | None = None
    destination: Destination | None = None
    _blob: Blob = PrivateAttr()
    _is_stored: bool = PrivateAttr(default=False)
    """The server sets both. After `NOT_STORED`, it stores the bytes and tries again."""

    @model_validator(mode="after")
    def _one_of_them(self) -> "RegisterFile":
        if (self.data is None) == (self.digest is None):
            raise BadValue("needs either data or digest, and not both")
        return self


class RegisterFileFromJob(RegisterFile, LeaseCommand):
    """As `file.register`, for the leased job's owner."""


@declare.command("file.register", who=ANYONE, returns=views.FileInfo)
def register(unit: Unit, command: RegisterFile) -> Reply:
    return _register(unit, unit.caller, command, {})


@declare.command("lease.register_file", who=LEASE_HOLDER, returns=views.FileInfo)
def register_from_job(unit: Unit, command: RegisterFileFromJob, job: Job) -> Reply:
    file = _register(unit, unit.acting_for(job), command, job.tags)
    # Other work may have registered the same bytes, and may be erased while this job needs them.
    unit.record(job, FileUsed(file_id=file["file_id"]))
    return file


def _register(unit: Unit, caller: Caller, command: RegisterFile, tags: dict[str, str]) -> Reply:
    owner, blob = caller.owner_for(command.destination), command._blob
    registered = files.FileRegistered(
        name=command.name, type=command.type, data_blob=blob if blob.size else None
    )
    file_id = base64url(bytes.fromhex(blob.digest))
    found = _registration_visible_to(unit, owner, file_id, caller.restriction)
    if not (found or command._is_stored):
        raise TasktrailError("unavailable", "the file's bytes are not stored", reason=NOT_STORED)
    found = found or unit.emit(
        files.stream(owner, file_id), registered, owner, tags, restriction=caller.restriction
    )
    return views.file_view(found)


def _registration_visible_to(
    unit: Unit, owner: str, file_id: str, restriction: Restriction | None
) -> Event | None:
    """The owner's registration of the file that everyone within `restriction` may read, if any."""
    for event in unit.events_of(files.stream(owner, file_id)):
        if all(restrictions.implies(restriction, readers) for readers in event.restriction or ()):
            return event
    return None


def _sources(caller: Caller, owner: str, file_id: str) -> list[str]:
    return [files.stream(party, file_id) for party in (owner, caller.name, *sorted(caller.parties))]


def _registration(unit: Unit, caller: Caller, owner: str, file_id: str) -> Event | None:
    for name in _sources(caller, owner, file_id):
        for event in unit.events_of(name):
            if event.restriction is None or caller.may_see(event):
                return event
    return None


def require_registered(unit: Unit, caller: Caller, owner: str, fields: Mapping[str, str]) -> None:
    """Require that the caller may read each file. Knowing a file's id gives no access.

    `fields` maps each file's id to its place in the request.
    """
    _load(unit, [name for file_id in fields for name in _sources(caller, owner, file_id)])
    for file_id, field in fields.items():
        if _registration(unit, caller, owner, file_id) is None:
            raise files.no_such_file(file_id, field)


def _load(unit: Unit, names: list[str]) -> None:
    unit.load(names)
    unit.load_events((name, 1) for name in names if unit.exists(name))


def share(
    unit: Unit, caller: Caller, tree: Tree, file_ids: Iterable[str], restriction: Restriction | None
) -> None:
    """Register the files for the readers of a node of this tree."""
    holders = [tree.owner, *restrictions.parties(restriction)]
    wanted = [(holder, file_id) for file_id in file_ids for holder in holders]
    _load(unit, [files.stream(*pair) for pair in wanted])
    for holder, file_id in wanted:
        if _registration_visible_to(unit, holder, file_id, restriction) is None:
            source = _registration(unit, caller, tree.owner, file_id)
            # `require_registered` has found it, but it may be erased during a large import.
            if source:
                name = files.stream(holder, file_id)
                unit.emit(name, source.body, holder, tree.tags, restriction=restriction)
