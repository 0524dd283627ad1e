"""Printing tasks and runs for people to read."""

from collections.abc import Mapping, Sequence
from typing import Any

from tasktrail.adapters.cli import output

View = Mapping[str, Any]
_UNITS = {"minutely": "minute", "hourly": "hour", "daily": "day"}


def _pattern(pattern: View) -> str:
    if "cron" in pattern:
        text = f"cron {pattern['cron']}"
    else:
        frequency, interval = pattern["frequency"], pattern["interval"]
        unit = _UNITS.get(frequency, frequency.removesuffix("ly"))
        text = frequency if interval == 1 else f"every {interval} {unit}s"
    parts = {
        "on": ",".join(pattern.get("weekdays", ())),
        "at": pattern.get("time_of_day", "").removesuffix(":00"),
        "count": pattern.get("count"),
        "until": pattern.get("until"),
    }
    return " ".join([text, *(f"{word} {value}" for word, value in parts.items() if value)])


def when(task: View) -> str:
    if trigger := task["trigger"]:
        senders = {"from": "from_contact_ids", "not from": "omit_contact_ids"}
        named = (
            f"{word} {', '.join(trigger[key])}" for word, key in senders.items() if key in trigger
        )
        return " ".join([f"on {trigger['medium']}", *named])
    if not (task["repeat"] or task["schedule"]):
        return "on request"
    times = "; ".join(map(_pattern, task["repeat"] or ())) or f"at {task['schedule']['start_at']}"
    return f"{times} ({task['timezone']})" if task["timezone"] else times


def _status(task: View) -> Any:
    status = output.status(task["status"], task["paused"])
    return status.append(" overdue", "red") if task["overdue"] else status


def print_tasks(tasks: Sequence[View]) -> None:
    rows = [
        (
            *(task["task_id"], task["name"], _status(task), output.timestamp(task["next_due_at"])),
            *(when(task), task["execution_mode"], task["owner"]),
        )
        for task in tasks
    ]
    headings = ("task", "name", "status", "next", "when", "lane", "owner")
    output.print_table(headings, rows, spare=("owner", "lane", "when", "next"), cut=True)


def print_task(task: View) -> None:
    skip, review, basis = task["last_skip"], task["review"], task["offline_basis"]
    fields = {
        "task": task["task_id"],
        "name": task["name"],
        "description": task["description"],
        "status": _status(task),
        "when": when(task),
        "next": output.timestamp(task["next_due_at"]),
        "deadline": output.timestamp(task["deadline"]),
        **{name: task[name] for name in ("key", "owner", "priority", "missed", "overlap")},
        **{name: task[name] for name in ("entrypoint", "entry_node", "response_policy")},
        "input": task["input"] is not None and output.brief(task["input"], 200),
        "lane": f"offline, by {basis}" if basis else "live",
        "review": review and "; ".join([review["status"], *review["reasons"]]),
        "last skip": skip
        and f"{output.timestamp(skip['first']) or skip['source_ref']}: {skip['reason']}",
        "tags": output.tags(task["tags"]),
    }
    output.print_fields((name, value) for name, value in fields.items() if value)


def print_runs(runs: Sequence[View]) -> None:
    rows = [
        (
            *(run["run_key"], run["name"], output.status(run["state"], run["paused"])),
            *(output.timestamp(run["started_at"]), run["execution_mode"]),
            run["job_id"] or run["tree_id"],
            output.brief(run["error"]["message"] if run["error"] else run["result_summary"] or ""),
        )
        for run in runs
    ]
    headings = ("run", "name", "state", "started", "lane", "job or tree", "result")
    output.print_table(headings, rows, spare=("job or tree", "lane", "name", "result"))


def print_saved(names: Sequence[str], saved: Sequence[View]) -> None:
    rows = [
        (one["task_id"], name, one["change"], one["status"], output.timestamp(one["next_due_at"]))
        for name, one in zip(names, saved, strict=True)
    ]
    output.print_table(("task", "name", "change", "status", "next"), rows, spare=("status",))
