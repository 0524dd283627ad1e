"""Writing a question's tools and settings as Pydantic AI takes them."""

from collections.abc import Collection
from typing import Any, cast

from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from tasktrail.adapters.agent.models.questions import Question, Quirk
from tasktrail.adapters.worker.model import COMPATIBLE

_HOLD_DATA = ("const", "default", "enum", "examples")
_HOLD_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_PASS_EFFORT_ON = ("openai", "deepseek", "ollama", COMPATIBLE)


def portable(schema: Any) -> Any:
    """Give each tuple an `items` too, since providers refuse an array without one."""
    if isinstance(schema, list):
        return list(map(portable, schema))
    if not isinstance(schema, dict):
        return schema
    copy: dict[str, Any] = {}
    for word, value in schema.items():
        if word in _HOLD_SCHEMAS and isinstance(value, dict):
            copy[word] = {name: portable(inner) for name, inner in value.items()}
        else:
            copy[word] = value if word in _HOLD_DATA else portable(value)
    places = copy.get("prefixItems")
    if places and not isinstance(copy.get("items"), dict):
        if copy.get("items") is False:
            copy.setdefault("maxItems", len(places))
        kinds = [one for index, one in enumerate(places) if one not in places[:index]]
        copy["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return copy


def parameters(
    model: Model, question: Question, quirks: Collection[Quirk]
) -> ModelRequestParameters:
    functions = question.functions
    if question.forced and "unforced" in quirks:
        functions = [one for one in functions if one.name == question.forced]
    # Strict mode would change users' schemas, as by making every optional argument required.
    tools = [
        ToolDefinition(
            name=one.name,
            description=one.description,
            parameters_json_schema=portable(one.parameters),
            strict=False,
        )
        for one in functions
    ]
    found = ModelRequestParameters(function_tools=tools)
    if question.websearch:
        found.native_tools = [WebSearchTool()]
    # A local server enforces a schema with a grammar, which leaves no way to call a tool.
    would_block_tools = tools and model.system in ("ollama", COMPATIBLE)
    can_enforce = model.profile.get("supports_json_schema_output") and not would_block_tools
    if question.schema and can_enforce and "schema_in_prompt" not in quirks:
        strict = None if model.system == "anthropic" else False
        shape = OutputObjectDefinition(portable(question.schema), name="answer", strict=strict)
        found.output_mode, found.output_object = "native", shape
        found.prompted_output_template = False
    return found


def _would_retry(model: Model) -> bool:
    """Pydantic AI copies the SDK's client for each request that says how often to retry."""
    client = model.provider.client if model.provider else None
    return "max_retries" in (model.settings or {}) or getattr(client, "max_retries", None) != 0


def settings(
    model: Model, question: Question, quirks: Collection[Quirk], max_tokens: int | None
) -> ModelSettings:
    # An SDK must not retry: its waits would occupy a worker, and be lost in a crash.
    found: dict[str, Any] = {"max_retries": 0} if _would_retry(model) else {}
    if "cache" not in (model.settings or {}):
        found["cache"] = True
    found |= question.settings
    if max_tokens:
        found["max_tokens"] = max_tokens
    if effort := found.pop("reasoning_effort", None):
        if model.system in _PASS_EFFORT_ON:
            found["openai_reasoning_effort"] = effort
        else:
            found["thinking"] = effort != "none" and effort
    own_body = (model.settings or {}).get("extra_body")
    if isinstance(own_body, dict) and "extra_body" in found:
        found["extra_body"] = found["extra_body"] | own_body
    if question.choice == "none":
        found["tool_choice"] = "none"
    elif question.choice == "required" and "unforced" not in quirks:
        found["tool_choice"] = [question.forced] if question.forced else "required"
    return cast(ModelSettings, found)
