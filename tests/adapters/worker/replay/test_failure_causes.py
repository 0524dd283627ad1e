"""What a handler sees of a failure, and of a typed value, is the same in every invocation."""

import asyncio
import enum
import json
import subprocess
import sys
from datetime import date
from http import HTTPStatus

import pytest
from pydantic import BaseModel, Field, ValidationError

from tasktrail import DependencyFailed, SendFailed, StepFailed
from tasktrail.adapters.worker.context.causes import cause_of
from tasktrail.adapters.worker.context.failures import as_failure
from tasktrail.domain.jobs.retry import Failure
from tasktrail.domain.jobs.views import ErrorInfo
from tasktrail.domain.wire.messages import parse
from tests.support.database import on_both_databases
from tests.support.expecting import ended, refused, spawned


class PaymentError(Exception):
    pass


class Declined(PaymentError):
    def __init__(self, *, code, response=None):
        super().__init__(f"declined with {code}")
        self.code, self.response, self._secret = code, response, "hidden"


class NeedsItsResponse(Exception):
    def __init__(self):
        self.response = object()

    def __str__(self):
        return f"got a {type(self.response).__name__}"


class Order(BaseModel):
    due: date
    names: dict[int, str]
    dry_run: bool = Field(False, validation_alias="dryRun")


def rebuilt(error):
    stored = parse(Failure, as_failure(error)).model_dump_json()
    return cause_of(ErrorInfo(**json.loads(stored)))


@on_both_databases
async def test_a_branch_on_the_cause_is_the_same_on_every_entry(app, through_a_restart):
    acted, causes = [], []

    def pay(step):
        raise Declined(code=402, response=object())

    @app.job
    async def work(ctx):
        try:
            await ctx.step("pay", pay)
        except StepFailed as failed:
            causes.append((type(failed.__cause__), str(failed.__cause__), vars(failed.__cause__)))
            branch = "ask again" if isinstance(failed.__cause__, Declined) else "alert"
            await ctx.step(branch, lambda step: acted.append(branch))
        await ctx.sleep("nap", 1)

    await through_a_restart("work")
    assert (acted, causes) == (["ask again"], [(Declined, "declined with 402", {"code": 402})] * 2)


async def test_sends_children_and_classes_declared_in_the_handler_have_causes_too(
    app, through_a_restart
):
    @app.job
    async def child(ctx):
        await ctx.step("pay", lambda step: {}["card"])

    @app.job
    async def work(ctx):
        class Local(Exception):
            pass

        def fail(step):
            raise Local

        joined = {"it": (await ctx.spawn("child", key="c")).job_id}
        calls = [
            ctx.step("s", fail),
            ctx.send_once("m", fail),
            ctx.wait_for_dependencies("c", joined),
        ]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        await ctx.sleep("nap", 1)
        assert list(map(type, errors)) == [StepFailed, SendFailed, DependencyFailed]
        assert [type(error.__cause__) for error in errors] == [Local, Local, KeyError]

    assert (await through_a_restart("work")).error is None


def _validation_error():
    with pytest.raises(ValidationError) as caught:
        Order()
    return caught.value


@pytest.mark.parametrize(
    "error",
    [
        KeyError("card"),
        FileNotFoundError(2, "No such file", "a.txt"),
        subprocess.CalledProcessError(3, ["ls", "-l"]),
        json.JSONDecodeError("bad", "{", 1),
        ValueError(float("nan"), 2**70),
        ValueError("half a pair: \ud800"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        ExceptionGroup("several", [ValueError("one")]),
        NeedsItsResponse(),
        _validation_error(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_any_exception_comes_back_as_its_class(error):
    cause = rebuilt(error)
    assert isinstance(cause, type(error)) and type(cause).__name__ == type(error).__name__
    if isinstance(error, KeyError | OSError | subprocess.CalledProcessError | NeedsItsResponse):
        assert str(cause) == str(error)


class Reason(enum.StrEnum):
    FUNDS = "funds"


def test_a_cause_keeps_what_handlers_branch_on():
    declined = rebuilt(Declined(code=Reason.FUNDS, response=HTTPStatus.GONE))
    assert declined.code is Reason.FUNDS and declined.response is HTTPStatus.GONE
    assert rebuilt(ModuleNotFoundError("no", name="yaml")).name == "yaml"
    assert rebuilt(UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad")).reason == "bad"
    invalid = _validation_error()
    assert rebuilt(invalid).errors() == invalid.errors(include_url=False)


@pytest.mark.parametrize("repeats", [1, 500])
def test_a_group_keeps_each_kind_of_member(repeats):
    inner = ExceptionGroup("inner", [Declined(code=402)])
    group = rebuilt(ExceptionGroup("outer", [KeyError("card")] * repeats + [inner]))
    assert (group.message, group.exceptions[0].args) == ("outer", ("card",))
    assert group.subgroup(PaymentError).exceptions[0].exceptions[0].code == 402


async def test_an_answer_that_is_not_of_the_type_is_asked_for_again(app, start):
    @app.job
    async def work(ctx):
        asked = ctx.wait_for_signal("ask", "when", timeout_s=100, prompt="When?", returns=date)
        return (await asked).payload.day

    engine = await start()
    jobs = engine.client.jobs
    answered, unanswered = [await spawned(engine.client, "work") for _ in range(2)]
    await engine.advance(60)
    for job_id in (answered, unanswered):
        await jobs.signal(job_id, "when", "tomorrow")
    await engine.settle()
    prompt = (await jobs.get(answered)).waiting_for.prompt
    assert prompt.startswith("When?\n\nThe answer of local was not accepted: payload: Input should")
    await jobs.signal(answered, "when", "2027-01-02")
    await engine.advance(40)
    assert (await jobs.get(answered)).output == 2
    assert (await jobs.get(unanswered)).error.code == "signal_timeout"


def test_a_class_that_is_not_imported_gets_a_stand_in_and_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "unimported_bank.py").write_text("class Frozen(Exception): pass")
    monkeypatch.syspath_prepend(tmp_path)
    classes = [
        "unimported_bank:Frozen",
        f"{__name__}:PaymentError",
        "os:system",
        "builtins:Exception",
    ]
    error = ErrorInfo(code="exception", message="Frozen: no", raised={"classes": classes})
    cause = cause_of(error)
    assert (type(cause).__name__, str(cause), isinstance(cause, PaymentError)) == (
        "Frozen",
        "no",
        True,
    )
    assert "unimported_bank" not in sys.modules


def test_a_failure_with_no_record_of_its_class_is_known_by_its_message():
    cause = cause_of(ErrorInfo(code="exception", message="NeedsItsResponse: got it"))
    assert isinstance(cause, NeedsItsResponse)
    assert type(cause_of(ErrorInfo(code="timeout", message="it ran: too long"))) is Exception


async def test_returns_gives_the_same_typed_value_on_every_entry(app, start):
    order, seen = Order(due=date(2027, 1, 2), names={1: "a"}, dryRun=True), []

    @app.tool
    def echo(order: Order) -> Order:
        return order

    @app.job
    async def work(ctx):
        values = await asyncio.gather(
            ctx.step("step", lambda step: order, returns=Order),
            ctx.send_once("send", lambda step: order, returns=Order),
            ctx.call_tool("tool", "echo", {"order": order}, returns=Order),
            ctx.step("bare", lambda step: {1: {b"x"}}, returns=dict[int, set[bytes]]),
        )
        seen.append([*values, (await ctx.wait_for_signal("ask", "order", returns=Order)).payload])
        await ctx.sleep("nap", 1)

    app.job(name="wrong")(lambda ctx: ctx.step("s", lambda step: "soon", returns=date))
    engine = await start()
    job_id = await spawned(engine.client, "work")
    await engine.settle()
    with refused("invalid", "payload"):
        await engine.client.jobs.signal(job_id, "order", {"names": {}})
    await engine.client.jobs.signal(job_id, "order", order)
    await engine.advance(1)
    assert seen == [[order, order, order, {1: {b"x"}}, order]] * 2
    assert "output" in (await ended(engine.client, "wrong")).error.message
