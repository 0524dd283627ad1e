"""Loaded by schemathesis, in a folder whose `fields.json` has some fields for each route."""

import json
from itertools import cycle
from pathlib import Path

import schemathesis

FIELDS = json.loads(Path("fields.json").read_text())
_IS_AIMED = cycle([True, False])


@schemathesis.hook
def before_call(context, case, kwargs):
    """No request waits, and every other one names things that exist."""
    case.path_parameters = {"namespace": "default"}
    fields = FIELDS[case.operation.definition.raw["operationId"]]
    if isinstance(case.body, dict):
        case.body |= fields["always"] | (fields["ids"] if next(_IS_AIMED) else {})
    elif fields["always"]:
        case.body, case.media_type = fields["always"], "application/json"
