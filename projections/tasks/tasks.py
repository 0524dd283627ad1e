"""The Tasks projection: each task, each of its instances, and the owners' contacts."""

from sqlalchemy import Boolean, Column, Text

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.jobs.views import blob_ref
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import contacts
from tasktrail.domain.tasks import events as e
from tasktrail.projections.engine.filtering import field
from tasktrail.projections.engine.projection import Int64, Key, Projection, RowChanges, as_json
from tasktrail.projections.engine.words import words
from tasktrail.projections.tasks.rows import changes


class Tasks(Projection):
    name = "tasks"
    version = 4
    follows = frozenset({"task", "contacts"})

    def define(self) -> None:
        self.tasks = self.table(
            "tasks",
            field("task_id", primary_key=True),
            *map(field, ("key", "name", "status", "priority", "entrypoint", "medium")),
            *map(field, ("owner", "destination", "author", "execution_mode", "review_status")),
            field("paused", "flag"),
            field("instance_id", "integer"),
            *(field(at, "time") for at in ("next_due_at", "deadline", "created_at", "updated_at")),
            *(Column(name, Int64) for name in ("position", "slot", "started", "submissions_left")),
            *(Column(name, Text) for name in ("definition", "anchor", "revision", "tags", "words")),
            *(Column(name, Text) for name in ("offline_basis", "review_reasons", "last_skip")),
            Column("anchor_day", Int64),
            Column("anchor_month", Text),
            Column("deleted", Boolean),
            indexes=[["position"], ["owner", "position"]],
        )
        self.instances = self.table(
            "task_instances",
            Column("id", Key, primary_key=True),
            Column("task_id", Key),
            Column("instance_id", Int64),
            Column("start_at", Int64),
            *(Column(name, Text) for name in ("status", "overrides", "activated_by", "run_key")),
            Column("info", Text),
            Column("position", Int64),
            indexes=[["task_id", "instance_id"], ["position"]],
        )
        self.contacts = self.table(
            "contacts",
            Column("id", Key, primary_key=True),
            Column("owner", Key),
            Column("position", Int64),
            Column("words", Text),
            Column("contact", Text),
            indexes=[["owner", "position"], ["position"]],
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if event.stream.startswith("task/"):
            if event.version == 1:
                rows.insert_partial(self.tasks, event.subject)
            if changed := changes(event):
                rows.update(self.tasks, event.subject, changed)
            if isinstance(event.body, e.Armed | e.Activated | e.InstanceEnded):
                self._instance(rows, event, event.body)
        elif isinstance(event.body, contacts.Saved | contacts.Removed):
            self._contact(rows, event, event.body)

    def _instance(
        self, rows: RowChanges, event: Event, body: e.Armed | e.Activated | e.InstanceEnded
    ) -> None:
        table = self.instances
        key = f"{event.subject}/{body.instance_id}"
        match body:
            case e.Rearmed():
                own = as_json({"overrides": body.overrides, "overrides_blob": blob_ref(event)})
                rows.update(
                    table, key, {"status": body.status, "start_at": body.due, "overrides": own}
                )
            case e.Armed():
                place = {"task_id": event.subject, "instance_id": body.instance_id}
                first = {"status": body.status, "start_at": body.due, "position": event.position}
                rows.insert_partial(table, key, **place, **first)
            case e.Activated():
                run = {"activated_by": body.activated_by, "run_key": body.run_key}
                when = {} if body.activated_by == "schedule" else {"start_at": None}
                rows.update(table, key, {"status": "active", **run, **when})
            case e.InstanceEnded():
                rows.update(table, key, {"status": body.status, "info": as_json(body.info)})

    def _contact(
        self, rows: RowChanges, event: Event, body: contacts.Saved | contacts.Removed
    ) -> None:
        key = f"{event.owner}/{body.contact_id}"
        if isinstance(body, contacts.Removed):
            rows.update(self.contacts, key, {"words": None, "contact": None})
            return
        if body.first:
            rows.insert_partial(self.contacts, key, owner=event.owner, position=event.position)
        whose = {"destination": destination_of(event.owner or "")}
        names = words(body.contact_id, body.name, *body.addresses)
        contact = as_json(body.model_dump(exclude={"first"}) | whose)
        rows.update(self.contacts, key, {"words": names, "contact": contact})
