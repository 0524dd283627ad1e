"""An owner's directory of contacts."""

from dataclasses import dataclass, field

from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.log.forgetting import Restating
from tasktrail.domain.wire.errors import TasktrailError


def stream(owner: str) -> str:
    return f"contacts/{owner}"


def normal_address(address: str) -> str:
    return address.strip().casefold()


def no_such_contact(contact_id: str) -> TasktrailError:
    return TasktrailError("not_found", f"there is no contact {contact_id!r}", "contact_id")


class Saved(Body, event="contact.saved"):
    contact_id: str
    name: str
    addresses: list[str]
    response_policy: str | None = None
    first: bool | None = None
    """True if the directory has never had this id."""


class Removed(Body, event="contact.removed"):
    contact_id: str


class Erased(Restating, event="contact.erased"):
    """The events of a contact were forgotten."""


@dataclass(slots=True)
class Directory:
    version: int = 0
    versions: dict[str, int | None] = field(default_factory=dict)
    """For each contact, the version of the event that holds it, or None if it was removed."""
    addresses: dict[str, list[str]] = field(default_factory=dict)
    by_address: dict[str, str] = field(default_factory=dict)

    @property
    def live(self) -> bool:
        return False

    def apply(self, event: Event) -> None:
        self.version, body = event.version, event.body
        if not isinstance(body, Saved | Removed):
            return
        for address in self.addresses.pop(body.contact_id, ()):
            del self.by_address[address]
        self.versions[body.contact_id] = None
        if isinstance(body, Saved):
            known = dict.fromkeys(map(normal_address, body.addresses), body.contact_id)
            self.versions[body.contact_id] = event.version
            self.addresses[body.contact_id] = list(known)
            self.by_address |= known
