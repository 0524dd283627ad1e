"""Annotations work however people write them, and values keep their types across a restart."""

from __future__ import annotations

import functools
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, NoReturn, NotRequired, Optional, TypedDict

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field

from tasktrail import App, drafts, testing
from tasktrail.adapters.worker.tools.tools import from_function
from tests.support.expecting import ended, output_of, refused

if TYPE_CHECKING:
    from decimal import Decimal

    from tasktrail import Context, Subtasks, ToolContext


class Order(BaseModel, extra="forbid"):
    dry_run: bool = Field(False, validation_alias="dryRun")
    customer: str = Field(validation_alias="customerId")
    lines: dict[int, str] = {}
    tags: set[str] = set()

    @computed_field
    def count(self) -> int:
        return len(self.lines)


ORDER = Order(dryRun=True, customerId="ann", lines={1: "tea"}, tags={"b", "a"})
WRITTEN = {
    "dry_run": True,
    "customer": "ann",
    "lines": {"1": "tea"},
    "tags": ["a", "b"],
    "count": 1,
}


async def outcome_of(client, tool, arguments):
    chain = [drafts.tool_call(tool, arguments)]
    return (await client.trees.run_tasks(chain, ["toolresult", "error"], timeout=30)).content.data


def parameters_of(app, tool):
    return from_function(*app._tools[tool]).options["parameters"]


async def test_inputs_outputs_and_tool_arguments_come_back_equal_after_a_restart():
    app, seen = App(), []

    @app.tool
    async def pack(ctx: ToolContext, order: Order) -> dict[int, set[date]]:
        seen.append(order)
        await ctx.sleep("rest", 60)
        return {1: {date(2026, 1, 2)}}

    @app.job
    async def place(ctx: Context, input: Order) -> tuple[Order, dict]:
        seen.append(input)
        await ctx.step("note", lambda step: step.input, input=input)
        return input, await ctx.call_tool("pack", "pack", {"order": input})

    async with testing.engine(app) as engine:
        job = await engine.client.jobs.spawn("place", input=ORDER)
        await engine.settle()
        await engine.restart()
        await engine.advance(timedelta(minutes=2))
        assert await engine.client.jobs.result(job.job_id) == [WRITTEN, {"1": ["2026-01-02"]}]
        with refused("invalid", "customerId"):
            await engine.client.jobs.spawn("place", input={})
    assert len(seen) >= 4 and all(one == ORDER for one in seen)


def logged(function):
    @functools.wraps(function)
    async def wrapper(*arguments, **options):
        return await function(*arguments, **options)

    return wrapper


async def test_any_callable_is_a_handler_and_a_tool_with_its_local_types():
    app = App()

    class Span(TypedDict):
        first: date
        note: NotRequired[str]

    @dataclass
    class Trip:
        span: Span

    @logged
    async def wrapped(ctx: Context, trip: Trip) -> set[int]:
        return {trip.span["first"].year}

    def connected(ctx: Context | None, trip: Trip, key: SecretStr) -> set[int]:
        """Needs a key."""
        return {trip.span["first"].year}

    def deferring(ctx, trip: Trip) -> Awaitable[set[int]]:
        return wrapped(ctx, trip)

    class Planner:
        def method(self, ctx, trip: Trip) -> set[int]:
            return {trip.span["first"].year}

        async def __call__(self, ctx, trip: Trip) -> set[int]:
            return self.method(ctx, trip)

    bound = functools.partial(connected, key=SecretStr("key"))
    for function in (wrapped, bound, deferring, Planner().method, Planner()):
        app.job(function)
        app.tool(function)
    assert list(parameters_of(app, "connected")["properties"]) == ["trip"]
    assert app._tools["connected"][1]["description"] == "Needs a key."

    trip = {"span": {"first": "2026-01-02"}}
    async with testing.engine(app) as engine:
        for name in ("wrapped", "connected", "deferring", "method", "Planner"):
            assert await output_of(engine.client, name, input=trip) == [2026]
            assert await outcome_of(engine.client, name, {"trip": trip}) == [2026]


def app_that_refers_forward():
    app = App()

    @app.job
    async def early(ctx, input: Late) -> Late:
        return input

    @app.tool
    def tool(context: Optional[ToolContext], late: Late) -> Late | Subtasks:  # noqa: UP045
        return late if context.node_id else None

    @app.job
    async def failing(ctx) -> NoReturn:
        raise ValueError("always")

    class Late(BaseModel):
        days: dict[int, date]

    return app


async def test_annotations_may_refer_forward():
    late = {"days": {"1": "2026-01-02"}}
    async with testing.engine(app_that_refers_forward()) as engine:
        assert await output_of(engine.client, "early", input=late) == late
        assert await outcome_of(engine.client, "tool", {"late": late}) == late
        assert "always" in (await ended(engine.client, "failing")).error.message


async def test_a_tools_parameters_take_fields_with_defaults_and_aliases():
    app = App()

    @app.tool
    def search(
        source: Annotated[str, Field(alias="from")],
        limit: Annotated[int, Field(default=3, description="How many.")],
        page: Annotated[int, Field(alias="pageNumber", ge=1)] = 1,
        since: Annotated[date, Field(alias="after")] = None,  # noqa: RUF013
        words: list[str] = Field(default_factory=list, alias="q"),  # noqa: B008
    ):
        return [source, limit, page, since and since.year, words]

    shown = parameters_of(app, "search")["properties"]
    assert list(shown) == ["from", "limit", "pageNumber", "after", "q"]
    assert (shown["limit"]["default"], shown["limit"]["description"]) == (3, "How many.")
    aliased = {"from": "a", "pageNumber": 2, "after": "2026-01-02", "q": ["x"]}
    named = {"source": "a", "page": 2, "since": "2026-01-02", "words": ["x"]}
    async with testing.engine(app) as engine:
        search = functools.partial(outcome_of, engine.client, "search")
        assert await search({"from": "a"}) == ["a", 3, 1, None, []]
        assert await search(aliased) == await search(named) == ["a", 3, 2, 2026, ["x"]]
        for wrong in ({}, {"from": "a", "page": 0}):
            assert (await search(wrong))["code"] == "bad_arguments"


async def test_a_caller_cannot_replace_what_a_partial_has_bound():
    app = App()
    app.tool(name="fetch")(functools.partial(lambda host, **more: host, host="ours"))
    async with testing.engine(app) as engine:
        assert await outcome_of(engine.client, "fetch", {"other": 1}) == "ours"
        outcome = await outcome_of(engine.client, "fetch", {"host": "theirs"})
        assert outcome["code"] == "bad_arguments"


async def test_an_output_that_json_cannot_hold_is_invalid_and_names_its_path():
    app = App()

    @app.job
    @app.tool
    def measure(ctx) -> dict[int, float]:
        return {1: math.nan}

    async with testing.engine(app) as engine:
        error = (await ended(engine.client, "measure")).error
        assert error.code == "invalid_output" and "output.1 is nan" in error.message
        outcome = await outcome_of(engine.client, "measure", {})
        assert outcome["code"] == "invalid_output" and "value.1 is nan" in outcome["message"]


class Login(BaseModel):
    password: SecretStr


def takes_a_secret(ctx, login: Login): ...
def gives_a_secret(ctx) -> list[Login]: ...
def takes_a_function(ctx, then: Callable[[], int]): ...
def takes_an_iterator(ctx, rows: Iterable[int]): ...
def gives_an_app(ctx) -> App: ...
def yields(ctx):
    yield 1


@pytest.mark.parametrize("decorator", ["job", "tool"])
@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (takes_a_secret, "Login.password is a secret"),
        (gives_a_secret, "Login.password is a secret"),
        (takes_a_function, "Pass a name"),
        (takes_an_iterator, "Use a list"),
        (gives_an_app, "App, which has no JSON form"),
        (yields, "Return a list"),
    ],
)
def test_what_cannot_come_back_is_refused_when_it_is_declared(decorator, function, saying):
    with pytest.raises(TypeError, match=f"{function.__name__}.*{saying}"):
        getattr(App(), decorator)(function)


@pytest.mark.parametrize("decorator", ["job", "tool"])
async def test_a_type_that_is_never_defined_is_refused_when_the_worker_starts(decorator):
    app = App()

    @getattr(app, decorator)
    def pay(ctx, amount: Decimal): ...

    with pytest.raises(TypeError, match=r"pay needs the type Decimal.*TYPE_CHECKING"):
        async with testing.engine(app):
            pass
