"""`function.store`: sandboxed code that a task can use as its entrypoint."""

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.checks import Check, schema_check
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access.who import ANYONE
from tasktrail.domain.tasks import functions
from tasktrail.domain.tasks.definition import Description
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.messages import (
    Command,
    Destination,
    Name,
    Result,
    Schema,
    Text,
    ToolName,
)
from tasktrail.domain.wire.values import compact_json


class StoreFunction(Command):
    """Store sandboxed code for use as an `entrypoint`. The same fields give the same id.

    Code with a syntax error is refused. With `tools`, the code can call no others.
    """

    name: Name
    code: Description
    description: Text | None = None
    input_schema: Schema = None
    tools: list[ToolName] | None = Field(default=None, max_length=1000)
    destination: Destination | None = None


class FunctionStored(Result):
    function_id: str


@declare.command("function.store", who=ANYONE, returns=FunctionStored, open_to_jobs=True)
def store(unit: Unit, command: StoreFunction) -> Reply:
    owner = unit.caller.owner_for(command.destination)
    is_python = Check(schemas.PYTHON, compact_json(command.code), "code")
    unit.require([*schema_check(command.input_schema, "input_schema"), is_python])
    stored = functions.Stored(**command.model_dump(exclude={"command_id", "destination"}))
    function_id = functions.function_id(owner, stored)
    if not unit.exists(functions.stream(function_id)):
        unit.emit(functions.stream(function_id), stored, owner)
    return {"function_id": function_id}
