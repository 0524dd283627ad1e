"""Random commands with delays, rate limits and debouncing. They go beside those of `JOBS`."""

from infra.simulation.mixes.fields import MakeFields, Mix, random_owner, random_value
from infra.simulation.mixes.jobs import JOBS
from infra.simulation.picker import Fields, Picker


def _rate_limit(pick: Picker) -> Fields:
    return {"starts": pick.one_of(1, 1, 2), "period_s": pick.one_of(5, 90)}


def _delay(pick: Picker) -> Fields:
    return pick.one_of({}, {}, {"delay_s": pick.one_of(0, 1, 30)}, {"start_at": pick.time(-1, 2)})


def _with_options(pick: Picker, spawn: Fields) -> Fields:
    key = spawn.get("concurrency_key") or pick.one_of(*"xxy")
    rate = pick.one_of({}, {"rate_key": key, "rate_limit": _rate_limit(pick)})
    return spawn | rate | _delay(pick)


def _controlled(route: str) -> MakeFields:
    _, make_fields = JOBS[route]
    return lambda pick: _with_options(pick, make_fields(pick))


def _batch(pick: Picker) -> Fields:
    _, make_fields = JOBS["command.lease.spawn_children"]
    batch = make_fields(pick)
    return batch | {"children": [_with_options(pick, child) for child in batch["children"]]}


def _debounced(pick: Picker) -> Fields:
    return random_owner(pick) | {
        "handler": "h",
        "input": random_value(pick),
        "tags": {"t": pick.one_of(*"aaab")},
        "debounce_key": "d",
        "delay_s": pick.one_of(3, 25),
        "max_delay_s": pick.one_of(None, 25),
    }


def _register(pick: Picker) -> Fields:
    return {"name": "h", "rate_limit": pick.one_of(None, _rate_limit(pick), _rate_limit(pick))}


FLOW: Mix = {
    "command.job.spawn flow": (6, _controlled("command.job.spawn")),
    "command.job.spawn debounced": (6, _debounced),
    "command.lease.spawn flow": (2, _controlled("command.lease.spawn")),
    "command.lease.spawn_children flow": (1.5, _batch),
    "command.handler.register flow": (1, _register),
}
