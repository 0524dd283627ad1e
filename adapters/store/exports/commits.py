"""Reading a log one verified commit at a time, for the proofs that are made of it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tasktrail.adapters.store.exports import extract_format
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.log.reader import Remnant, Row
from tasktrail.projections.audit.verification import ChainCheck


class Commit(NamedTuple):
    previous_hash: str
    position: int
    """That of its seal."""
    hash: bytes
    """The commit's own hash, which an extract gives in order to skip it."""
    events: list[Row | Remnant]
    seal: Event | None
    """None if the whole commit was reduced to its hash."""

    @property
    def rows(self) -> list[Row]:
        return [one for one in self.events if not isinstance(one, Remnant)]

    def closing_record(self) -> extract_format.Commit:
        assert self.seal
        epoch = self.seal.body_as(chain.Sealed).epoch
        return extract_format.Commit(
            epoch=epoch, number=self.seal.version, position=self.position, at=self.seal.at
        )


def digest_of(event: Row | Remnant) -> bytes:
    return event.digest if isinstance(event, Remnant) else chain.digest(*event)


def verified_commits(
    stored: Iterable[Row | Remnant], check: ChainCheck, forgotten: Positions
) -> Iterator[Commit]:
    """Raises `Broken`. An event in `forgotten` is given as its digest, even if it has a row."""
    events: list[Row | Remnant] = []
    for one in stored:
        before = check.tip
        check.add(one)
        if check.tip == before:
            events.append(_as_shown(one, forgotten))
        elif isinstance(one, Remnant):
            yield Commit(before.hash, one.last, one.digest, [], None)
        else:
            seal = chain.decode(*one)
            body, digests = seal.body_as(chain.Sealed), [digest_of(event) for event in events]
            own_hash = chain.commit_hash(
                body.log_id, body.epoch, seal.version, seal.position, seal.at, digests
            )
            yield Commit(before.hash, seal.position, own_hash, events, seal)
            events = []


def _as_shown(event: Row | Remnant, forgotten: Positions) -> Row | Remnant:
    if isinstance(event, Remnant):
        return event
    position, stream, version, name, state = event
    if position in forgotten:
        return Remnant(position, position, chain.digest_of_row(*event))
    return position, stream.removeprefix(chain.KEPT), version, name, state
