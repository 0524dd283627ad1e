"""Random holds, retention policies and contacts, and the selectors of erasures."""

from infra.simulation.mixes.fields import MakeFields, Mix
from infra.simulation.picker import Fields, NothingFits, Picker
from tasktrail.domain.forgetting.selectors import Rule

_CONTACTS = ("c1", "c2")


def _tags(pick: Picker) -> Fields:
    return {"tags": {"t": pick.one_of(*"ab")}}


def _owner(pick: Picker) -> Fields:
    return {"owner": pick.one_of("local", "team:ops", "team:ops")}


def _contact(pick: Picker) -> Fields:
    return {"contact_id": pick.one_of(*_CONTACTS)}


def random_selector(pick: Picker) -> Fields:
    makers: list[MakeFields] = [
        _tags,
        _tags,
        _owner,
        lambda pick: _tags(pick) | _owner(pick),
        lambda pick: _contact(pick) | {"owner": "local"},
        lambda pick: {"job_id": pick.job().id},
        lambda pick: {"job_id": pick.job().id},
        lambda pick: {"job_id": pick.recent(pick.history.named("job.spawned")).subject},
        lambda pick: {"tree_id": pick.tree().id},
        lambda pick: {"task_id": pick.task().id},
    ]
    while True:
        try:
            return pick.one_of(*makers)(pick)
        except NothingFits:
            continue


def _set_policy(pick: Picker) -> Fields:
    covers = pick.one_of({}, {}, {}, _tags(pick), _owner(pick), {"handler": "h"})
    return covers | {"days": pick.one_of(1, 10, 100) / 86_400}


def _rule_id(pick: Picker, *, is_hold: bool) -> str:
    return pick.recent([one.id for one in pick.history.live(Rule) if is_hold == (not one.days)])


FORGETTING: Mix = {
    "command.hold.set": (1, lambda pick: random_selector(pick) | {"reason": "a case"}),
    "command.hold.release": (2, lambda pick: {"hold_id": _rule_id(pick, is_hold=True)}),
    "command.retention.set": (2.5, _set_policy),
    "command.retention.remove": (0.3, lambda pick: {"policy_id": _rule_id(pick, is_hold=False)}),
    "command.contact.save": (1, lambda pick: _contact(pick) | {"name": pick.one_of(*"mn")}),
    "command.contact.remove": (0.3, _contact),
}


def _for_a_customer(route: str, make_fields: MakeFields) -> MakeFields:
    def make(pick: Picker) -> Fields:
        fields, tags = make_fields(pick), pick.one_of({}, _tags(pick))
        if route == "command.task.apply":
            return fields | {"tasks": [task | tags for task in fields["tasks"]]}
        if route == "command.inbound.receive":
            return fields | tags | pick.one_of({}, _contact(pick))
        return fields if "tree_id" in fields else fields | tags

    return make


def with_forgetting(mix: Mix) -> Mix:
    """Jobs have tags in every mix. Here some trees, tasks, runs and messages get them too."""
    routes = ("tree.append", "task.apply", "task.execute", "inbound.receive")
    tagged = {
        route: (weight, _for_a_customer(route, make_fields))
        for route, (weight, make_fields) in mix.items()
        if route.removeprefix("command.") in routes
    }
    return mix | tagged | FORGETTING


def forgets(mix: Mix) -> bool:
    return FORGETTING.keys() <= mix.keys()
