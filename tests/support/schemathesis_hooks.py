"""Hooks that schemathesis loads. `fields.json` in its folder has fields to set for each route."""

import json
from itertools import cycle
from pathlib import Path

import schemathesis

FIELDS = json.loads(Path("fields.json").read_text())
_USES_REAL_IDS = cycle([True, False])


@schemathesis.hook
def before_call(context, case, kwargs):
    """Keeps requests from waiting, and gives every second one the ids of things that exist."""
    case.path_parameters = {"namespace": "default"}
    fields = FIELDS[case.operation.definition.raw["operationId"]]
    if isinstance(case.body, dict):
        case.body |= fields["always"] | (fields["ids"] if next(_USES_REAL_IDS) else {})
    elif fields["always"]:
        case.body, case.media_type = fields["always"], "application/json"
