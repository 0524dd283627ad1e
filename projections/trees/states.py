"""The trees projection: the state of each tree, call and turn."""

from sqlalchemy import Boolean, Column, Text

from tasktrail.domain.log.events import Event
from tasktrail.domain.trees import events as e
from tasktrail.domain.trees import views
from tasktrail.domain.trees.node import job_id_of
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    Row,
    RowChanges,
    as_json,
    restriction_text,
)
from tasktrail.projections.engine.words import words


def turn_key(tree_id: str, turn: int) -> str:
    return f"{tree_id}/{turn}"


class Trees(Projection):
    name = "trees"
    version = 5
    follows = frozenset({"tree"})
    hides = True

    def define(self) -> None:
        self.trees = self.table(
            "trees",
            Column("tree_id", Key, primary_key=True),
            Column("position", Int64, nullable=False),
            Column("owner", Key, nullable=False),
            Column("restriction", Text),
            Column("creation", Text, nullable=False),
            Column("words", Text),
            Column("busy", Boolean, nullable=False),
            Column("paused", Boolean, nullable=False),
            Column("size", Int64, nullable=False),
            Column("tip", Text),
            # Null while the tree has the settings of its creation.
            Column("settings", Text),
            indexes=[["position"], ["owner", "position"], ["busy", "position"]],
        )
        self.tags = self.tag_table("tree_tags")
        self.calls = self.table(
            "calls",
            Column("job_id", Key, primary_key=True),
            Column("state", Text, nullable=False),
            Column("outcome", Text),
            Column("started", Boolean, nullable=False),
            Column("opened_at", Int64, nullable=False),
            indexes=[["opened_at"]],
            made_at="opened_at",
        )
        # One row for each event of a turn; the newest says where it stands.
        self.turns = self.table(
            "turn_changes",
            Column("tree_id", Key, primary_key=True),
            Column("turn", Int64, primary_key=True),
            Column("position", Int64, primary_key=True),
            Column("change", Text, nullable=False),
            indexes=[["position"]],
        )
        self.asks = self.table(
            "turn_waits",
            Column("turn", Key, primary_key=True),
            Column("wait_position", Int64, primary_key=True),
            Column("node_id", Text, nullable=False),
            Column("job_id", Key, nullable=False),
            Column("position", Int64, nullable=False),
            indexes=[["position"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if not event.stream.startswith("tree/"):
            return
        tree_id = event.subject
        match body := event.body:
            case e.Created():
                self._insert(rows, event)
            case e.Configured():
                rows.update(self.trees, tree_id, {"settings": as_json(body.tool_settings)})
            case e.Grew():
                tip = {"tip": body.tip_path[-1]} if body.tip_path else {}
                rows.update(self.trees, tree_id, {"size": body.size, **tip})
            case e.Paused() | e.Resumed():
                rows.update(self.trees, tree_id, {"paused": isinstance(body, e.Paused)})
            case e.Finished():
                rows.update(self.trees, tree_id, {"busy": False})
            case e.CallOpened():
                job_id = job_id_of(tree_id, body.node_id)
                row = {"job_id": job_id, "state": "pending", "outcome": None, "started": False}
                rows.insert(self.calls, job_id, row | {"opened_at": event.position})
                rows.update(self.trees, tree_id, {"busy": True})
            case e.CallStalled() | e.CallStarted() | e.CallEnded() | e.CallFinished():
                rows.update(self.calls, job_id_of(tree_id, body.node_id), _call_changes(body))
            case e.TurnQueued() | e.TurnStarted() | e.TurnEnded():
                key = {"tree_id": tree_id, "turn": body.turn, "position": event.position}
                change = as_json(turn_change(body))
                rows.insert(self.turns, event.position, key | {"change": change})
            case e.CallAsked():
                key = {"turn": turn_key(tree_id, body.turn), "wait_position": body.wait_position}
                asked = key | {"node_id": body.node_id, "job_id": body.job_id}
                rows.insert(self.asks, event.position, asked | {"position": event.position})

    def _insert(self, rows: RowChanges, event: Event) -> None:
        row = {
            "tree_id": event.subject,
            "position": event.position,
            "owner": event.owner,
            "restriction": restriction_text(event.restriction),
            "creation": as_json(views.creation_fields(event)),
            "words": words(event.body_as(e.Created).key),
            "busy": False,
            "paused": False,
            "size": 0,
            "tip": None,
            "settings": None,
        }
        rows.insert(self.trees, event.subject, row)
        rows.insert_tags(self.tags, event)


def _call_changes(body: e.CallStalled | e.CallStarted | e.CallEnded | e.CallFinished) -> Row:
    match body:
        case e.CallStalled():
            return {"state": "awaiting_tool"}
        case e.CallStarted():
            return {"state": "queued", "started": True}
        case e.CallEnded():
            return {"state": "ended", "outcome": body.outcome}
    return {"state": "finished"}


def turn_change(body: e.TurnQueued | e.TurnStarted | e.TurnEnded) -> Row:
    match body:
        case e.TurnStarted():
            return {"status": "running", "node_ids": body.node_ids}
        case e.TurnEnded():
            return {"status": body.status, "answer": body.answer}
    return {"status": "queued"}
