"""How each event changes a task's row, and how the row is shown. `audit.show` uses this too."""

from collections.abc import Mapping
from typing import Any

import orjson

from tasktrail.domain import limits
from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.jobs.views import View, blob_ref
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import moments, series
from tasktrail.domain.tasks.definition import Definition
from tasktrail.domain.tasks.task import mode_of
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.engine.filtering import tags_text
from tasktrail.projections.engine.projection import Row, as_json
from tasktrail.projections.engine.words import words

OPEN = ("scheduled", "triggerable", "active")
_DISARMED = {"instance_id": None, "next_due_at": None}


def changes(event: Event) -> Row:
    match body := event.body:
        case e.Created():
            unset = ("offline_basis", "review_status", "review_reasons", "last_skip")
            return _defined(event, body) | {
                "position": event.position,
                "owner": event.owner,
                "destination": destination_of(event.owner or ""),
                "key": body.key,
                "created_at": event.at,
                "paused": False,
                "deleted": False,
                "started": 0,
                "submissions_left": 0,
                **dict.fromkeys(unset),
            }
        case e.Updated():
            return _defined(event, body)
        case e.Armed():
            moved = body.revision if isinstance(body, e.Rearmed) else None
            armed = {"status": body.status, "instance_id": body.instance_id, "slot": body.slot}
            return {**armed, "next_due_at": body.due, **(_revised(moved) if moved else {})}
        case e.Activated():
            return {"status": "active", "started": body.started, **_DISARMED}
        case e.InstanceEnded():
            is_armed = body.task_status in ("scheduled", "triggerable")
            return {"status": body.task_status, **({} if is_armed else _DISARMED)}
        case e.Skipped():
            times = {"first": rfc3339(body.first), "through": rfc3339(body.through)}
            return {"last_skip": as_json(body.model_dump() | times)}
        case e.Restated():
            restated = {"status": body.status, "started": body.started, **_revised(body.revision)}
            disarmed = {} if body.is_armed else {**_DISARMED, "slot": None}
            return restated | disarmed | ({"last_skip": None} if body.lost_skip else {})
        case e.Paused() | e.Resumed():
            return {"paused": isinstance(body, e.Paused)}
        case e.Deleted():
            return {"deleted": True}
        case e.ModeChanged():
            return {"offline_basis": body.basis, **_revised(body.revision)}
        case e.ReviewOpened():
            left = limits.REVIEW_SUBMISSIONS
            return {"review_status": "open", "review_reasons": "[]", "submissions_left": left}
        case e.EvidenceSubmitted():
            left = body.submissions_left
            return {"review_reasons": as_json(body.reasons), "submissions_left": left}
        case e.ReviewEnded():
            return {"review_status": body.status, "submissions_left": 0}
    return {}


def _revised(revision: str) -> Row:
    return {"revision": revision, "execution_mode": mode_of(revision)}


def _defined(event: Event, body: e.Updated) -> Row:
    definition = body.definition
    deadline = definition.get("deadline")
    return {
        **{name: definition.get(name) for name in ("name", "priority", "entrypoint")},
        **_revised(body.revision),
        "medium": definition.get("trigger", {}).get("medium"),
        "deadline": deadline and moments.last_instant(deadline, series.zone_of(definition)),
        "author": body.author,
        "updated_at": event.at,
        "anchor": body.anchor,
        "anchor_day": body.anchor_day,
        "anchor_month": body.anchor_month,
        "tags": tags_text(event.tags),
        "words": words(definition["name"], definition["description"]),
        "definition": as_json(definition | {"input_blob": blob_ref(event)}),
    }


def view(row: Mapping[Any, Any], now: int) -> View:
    definition = orjson.loads(row["definition"])
    anchor = series.stored_anchor(row["anchor"], row["anchor_day"], row["anchor_month"])
    if anchor and "repeat" in definition:
        definition["repeat"] = series.Series.from_definition(definition, anchor).patterns
    review = row["review_status"] and {
        "status": row["review_status"],
        "submissions_left": row["submissions_left"],
        "reasons": orjson.loads(row["review_reasons"]),
    }
    same = ("task_id", "key", "status", "paused", "instance_id", "owner", "destination", "author")
    moments_in_time = ("next_due_at", "deadline", "created_at", "updated_at")
    return {
        **{name: row[name] for name in (*same, "execution_mode", "offline_basis")},
        **dict.fromkeys(Definition.model_fields),
        **definition,
        **{name: rfc3339(row[name]) for name in moments_in_time},
        "tags": definition.get("tags", {}),
        "overdue": bool(row["deadline"] and row["deadline"] < now and row["status"] in OPEN),
        "activation_revision": row["revision"],
        "review": review,
        "last_skip": row["last_skip"] and orjson.loads(row["last_skip"]),
    }
