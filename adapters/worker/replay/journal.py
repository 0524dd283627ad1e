"""The worker's copy of a job's journal. Keeping it saves reading it again at each re-entry."""

from dataclasses import dataclass
from typing import Any

from tasktrail.adapters.client.connection import Fields
from tasktrail.domain.wire.values import compact_json

CallId = tuple[str, str, str]
"""A kind, a key and a version."""

Rank = tuple[int, int]
"""A position in the order in which the handler got outcomes and did the things that are noted."""

TIMEOUT_KEY = "asyncio-timeout/"
SLEEP_KEY = "asyncio-sleep/"
"""The prefixes of the keys of a handler's asyncio timeouts and sleeps. They are stored in logs."""

_ENTRY_BYTES = 400


@dataclass(slots=True)
class Entry:
    fields: Fields
    call_id: CallId
    text: bytes | None = None
    """Its value as JSON, so that each reader gets a copy of its own."""

    @property
    def rank(self) -> Rank:
        """An outcome ranks by its number, and a note just after the last outcome seen."""
        seen = self.fields.get("seen")
        return (self.fields["entry"], 0) if seen is None else (seen, self.fields["entry"])

    @property
    def answers(self) -> bool:
        """Whether it is the call's final outcome.

        A failed attempt that will be retried is not, and neither is a send that is to be made
        again.
        """
        return self.fields.get("final") is not False and self.fields.get("status") != "settled"


class Journal:
    def __init__(self, start: int = 0) -> None:
        self.start = self.end = start
        """The journal has every entry whose number is above `start`, up to and including `end`."""
        self.entries: list[Entry] = []
        self.outcomes: dict[CallId, Entry] = {}
        self.open: dict[CallId, Entry] = {}
        """The waits that have not resolved, and the steps that wait for a backoff or a budget."""
        self.notes: dict[tuple[str, CallId], Entry] = {}
        self.inner: dict[CallId, str] = {}
        """The calls that were made inside a step, each with that step's attempt."""
        self.batches: dict[str, dict[str, None]] = {}
        """The children of each batch, in order."""
        self.sleeps: dict[str, list[Entry]] = {}
        """The notes on each series of asyncio sleeps, in order."""
        self.has_timeouts = False
        self.size = _ENTRY_BYTES

    def answer(self, call_id: CallId) -> Entry | None:
        entry = self.outcomes.get(call_id)
        return entry if entry and entry.answers else None

    def add(self, fields: Fields) -> None:
        kind = fields["kind"]
        call_id = fields.get("call") or kind, fields["key"], fields.get("version") or ""
        entry = Entry(fields, call_id)
        self.entries.append(entry)
        self.size += _ENTRY_BYTES
        if call_id[0] in ("wait", "timeout") and call_id[1].startswith(TIMEOUT_KEY):
            self.has_timeouts = True
        if kind == "open":
            self.open[call_id] = entry
        elif kind == "closed":
            self.open.pop(call_id, None)
        elif fields.get("call"):
            self.notes[kind, call_id] = entry
            if kind == "fired" and call_id[1].startswith(SLEEP_KEY):
                self.sleeps.setdefault(call_id[1], []).append(entry)
            if kind == "begun" and (within := fields.get("within")):
                self.inner[call_id] = self.inner[call_id[0], call_id[1], ""] = within
        else:
            self._add_outcome(entry)
        if "value" in fields and not fields.get("value_blob"):
            self.keep(entry, fields.pop("value"))

    def _add_outcome(self, entry: Entry) -> None:
        fields, call_id = entry.fields, entry.call_id
        self.outcomes[call_id] = entry
        opened = self.open.pop(call_id, None)
        if opened and opened.fields["entry"] + 1 < fields["entry"]:
            # `job.retry` kept a place for this wait. But it has not resolved at once, so its
            # outcome belongs at its own rank and not at that place.
            self.notes.pop(("placed", call_id), None)
        if batch_id := fields.get("batch_id"):
            children = self.batches.setdefault(batch_id, {})
            if fields["kind"] == "child":
                children[fields["value"]] = None

    def keep(self, entry: Entry, value: Any) -> bytes:
        entry.text = compact_json(value)
        self.size += len(entry.text)
        return entry.text
