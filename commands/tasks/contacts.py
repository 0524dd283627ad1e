"""Saving, removing and finding an owner's contacts."""

from typing import Annotated

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain import limits
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.tasks import contacts
from tasktrail.domain.tasks.definition import ContactId
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Destination, Done, Name, OneOrMany, Result, Text


class SaveContact(Command):
    """Add a contact, or replace the one with this `contact_id`.

    An address can belong to only one of an owner's contacts.
    """

    name: Name
    contact_id: ContactId | None = None
    addresses: Annotated[list[Name], OneOrMany] = Field(default=[], max_length=limits.ADDRESSES)
    response_policy: Text | None = None
    destination: Destination | None = None


class ContactSaved(Result):
    contact_id: str


class RemoveContact(Command):
    """Remove a contact. Triggers that name its id stay as they are."""

    contact_id: ContactId
    destination: Destination | None = None


def _directory(unit: Unit, owner: str) -> contacts.Directory:
    found = unit.find(contacts.stream(owner), contacts.Directory)
    return found if found else contacts.Directory()


def find(unit: Unit, owner: str, contact_id: str) -> contacts.Saved | None:
    if version := _directory(unit, owner).versions.get(contact_id):
        return unit.event(contacts.stream(owner), version).body_as(contacts.Saved)
    return None


def id_for_address(unit: Unit, owner: str, address: str) -> str | None:
    return _directory(unit, owner).by_address.get(contacts.normal_address(address))


@declare.command("contact.save", who=ANYONE, returns=ContactSaved, open_to_jobs=True)
def save(unit: Unit, command: SaveContact) -> Reply:
    owner = unit.caller.owner_for(command.destination)
    contact_id = command.contact_id or unit.new_id()
    directory = _directory(unit, owner)
    for number, address in enumerate(command.addresses):
        if (holder := id_for_address(unit, owner, address)) not in (None, contact_id):
            message = f"addresses[{number}] already belongs to contact {holder!r}"
            raise TasktrailError("conflict", message, f"addresses[{number}]")
    before = find(unit, owner, contact_id)
    if before is None and len(directory.addresses) >= limits.CONTACTS:
        raise TasktrailError("too_large", f"{owner} already has {limits.CONTACTS:,} contacts")
    fields = command.model_dump(include={"name", "addresses", "response_policy"})
    if before is None or before.model_dump(include=set(fields)) != fields:
        first = contact_id not in directory.versions or None
        saved = contacts.Saved(contact_id=contact_id, **fields, first=first)
        unit.emit(contacts.stream(owner), saved, owner)
    return {"contact_id": contact_id}


@declare.command("contact.remove", who=ANYONE, returns=Done, open_to_jobs=True)
def remove(unit: Unit, command: RemoveContact) -> Reply:
    owner = unit.caller.owner_for(command.destination)
    if find(unit, owner, command.contact_id) is None:
        raise contacts.no_such_contact(command.contact_id)
    unit.emit(contacts.stream(owner), contacts.Removed(contact_id=command.contact_id), owner)
    return {}
