"""What a worker holds of a job's past, so that a re-entry asks the server for little."""

from dataclasses import dataclass
from typing import Any

from tasktrail.adapters.sdk.connection import Fields
from tasktrail.domain.values import compact_json

_ENTRY_BYTES = 400


@dataclass(slots=True)
class Entry:
    fields: Fields
    text: bytes | None = None
    """Its value as JSON, so that each reader gets a copy of its own."""


class Journal:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str, str | None], Entry] = {}
        self.batches: dict[str, dict[str, None]] = {}
        """The children of each batch, in order."""
        self.end = 0
        """Every entry up to this one is here."""
        self.size = _ENTRY_BYTES

    def get(self, kind: str, key: str, version: str | None = None) -> Entry | None:
        return self._entries.get((kind, key, version))

    def add(self, fields: Fields) -> Entry:
        entry = self._entries[fields["kind"], fields["key"], fields.get("version")] = Entry(fields)
        self.size += _ENTRY_BYTES
        if batch_id := fields.get("batch_id"):
            children = self.batches.setdefault(batch_id, {})
            if fields["kind"] == "child":
                children[fields["value"]] = None
        if "value" in fields and not fields.get("value_blob"):
            self.keep(entry, fields.pop("value"))
        return entry

    def keep(self, entry: Entry, value: Any) -> bytes:
        entry.text = compact_json(value)
        self.size += len(entry.text)
        return entry.text
