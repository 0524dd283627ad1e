"""A command with one long list, whose fingerprint can be worked out a slice at a time."""

from typing import ClassVar

import orjson
from pydantic import PrivateAttr

from tasktrail.domain import limits
from tasktrail.domain.wire.canonical import canonical
from tasktrail.domain.wire.messages import Command, fingerprint_of


class BulkCommand(Command):
    bulk_field: ClassVar[str]

    _slices: list[bytes] = PrivateAttr(default_factory=list)
    """The canonical JSON of the list's first `_spelled` items."""
    _spelled: int = PrivateAttr(default=0)
    _fingerprints: dict[frozenset[str], str] = PrivateAttr(default_factory=dict)

    @property
    def is_large(self) -> bool:
        return len(getattr(self, self.bulk_field)) > limits.SLICE_ITEMS

    def spell_slice(self) -> bool:
        """Take the next slice of a large list into the fingerprint. False if none was left."""
        name, start = self.bulk_field, self._spelled
        items = getattr(self, name)[start : start + limits.SLICE_ITEMS] if self.is_large else []
        if items:
            dumped = self.model_copy(update={name: items}).model_dump(
                include={name}, exclude_defaults=True
            )
            self._slices.append(canonical(dumped[name])[1:-1])
            self._spelled += len(items)
        return bool(items)

    def content_fingerprint(self, *, without: frozenset[str] = frozenset()) -> str:
        if not self.is_large:
            return super().content_fingerprint(without=without)
        if without not in self._fingerprints:
            while self.spell_slice():
                pass
            fields = self.model_dump(exclude={self.bulk_field}, exclude_defaults=True)
            fields[self.bulk_field] = orjson.Fragment(b"[%b]" % b",".join(self._slices))
            self._fingerprints[without] = fingerprint_of(fields, without)
        return self._fingerprints[without]
