"""Beginning, advancing and finding chores. `domain/log/chores.py` says what they are."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.log import chores as e
from tasktrail.domain.log.chores import Chore
from tasktrail.domain.log.events import Blob


class Part(NamedTuple):
    digest: str
    text: bytes


def pack(items: Any) -> Part:
    text = orjson.dumps(items)
    return Part(hashlib.sha256(text).hexdigest(), text)


def begin(
    unit: Unit,
    subject: str,
    begun: e.Begun,
    parts: Sequence[Part] = (),
    batch_id: str | None = None,
) -> Chore:
    """Record the commit point. The reply to the unit's command then waits for the chore's end."""
    stream = e.stream(subject, unit.position + 1)
    unit.emit(stream, begun)
    for number, part in enumerate(parts):
        unit.blobs[part.digest] = part.text
        items = Blob(digest=part.digest, size=len(part.text))
        unit.emit(e.part_stream(stream, number), e.PartStored(items=items, batch_id=batch_id))
    unit.awaited += (stream,)
    return known(unit, stream)


def known(unit: Unit, stream: str) -> Chore:
    chore = unit.find_live(stream, Chore)
    assert chore, f"{stream} is not under way"
    return chore


def under_way(unit: Unit, kind: e.Kind | None = None) -> list[Chore]:
    chores = unit.index.chores
    return [known(unit, stream) for stream in chores.oldest_first(kind)] if chores.live else []


def next_part(unit: Unit, chore: Chore) -> Any:
    stored = unit.event(e.part_stream(chore.stream, chore.done), 1).body_as(e.PartStored)
    return orjson.loads(unit.stored_json(None, stored.items))


def is_at_last_part(chore: Chore) -> bool:
    return chore.done + 1 >= chore.parts
