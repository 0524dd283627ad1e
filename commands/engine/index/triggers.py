"""Finds the tasks that listen for a message, without scanning those that listen for others."""

from tasktrail.domain.tasks.task import Filter, Task

_Key = tuple[str, str, str | None]
"""An owner, a medium, and a contact or None for anyone."""


def _keys(owner: str, listening: Filter | None) -> set[_Key]:
    if listening is None:
        return set()
    return {(owner, listening.medium, sender) for sender in listening.allowed or (None,)}


class Triggers:
    def __init__(self) -> None:
        self._tasks: dict[_Key, set[str]] = {}
        self._filters: dict[str, Filter] = {}

    def track(self, task: Task) -> None:
        before, now = self._filters.pop(task.id, None), task.listens_for
        if now:
            self._filters[task.id] = now
        if before == now:
            return
        for key in _keys(task.owner, before):
            self._tasks[key].remove(task.id)
            if not self._tasks[key]:
                del self._tasks[key]
        for key in _keys(task.owner, now):
            self._tasks.setdefault(key, set()).add(task.id)

    def passing(self, owner: str, medium: str, contact_id: str | None) -> list[str]:
        senders = {None, contact_id}
        found = (one for sender in senders for one in self._tasks.get((owner, medium, sender), ()))
        return sorted(one for one in found if self._filters[one].passes(medium, contact_id))
