"""`tasktrail chat`, and `task ask` and `update`: talking with the agent in a terminal."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import loading, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.client.tasks.conversation import has_succeeded
from tasktrail.adapters.client.trees.tools import require_model
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker.app import App
from tasktrail.domain.jobs.views import WaitInfo
from tasktrail.domain.trees import agent
from tasktrail.domain.trees.node import job_id_of
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.trees.settings import require_known
from tasktrail.domain.trees.views import Turn
from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.errors import TasktrailError

Tools = Annotated[
    str | None,
    typer.Option("--app", metavar="MODULE:app", help="Its tools, if run in this process."),
]
Request = Annotated[str, typer.Argument(metavar="TEXT", help="In plain words.")]
_RECHECK_S = 1
_SILENCE_S = 2


async def _read_line(prompt: str) -> str | None:
    """Read a line without blocking the event loop. Returns None at the end of input."""
    if sys.stdin.isatty():
        print(prompt, end="", file=sys.stderr, flush=True)
    typed: Future[str] = Future()
    typed.set_running_or_notify_cancel()

    def read() -> None:
        try:
            typed.set_result(sys.stdin.readline())
        except Exception as error:
            typed.set_exception(error)

    # Not `asyncio.to_thread`: the process would wait for that thread, and so for a line, to exit.
    threading.Thread(target=read, daemon=True).start()
    line = await asyncio.wrap_future(typed)
    return line.strip().removeprefix("\ufeff") if line else None


class _Screen:
    """Prints a tree's text as it streams, and its calls as they are appended."""

    def __init__(self, client: Client, tree_id: str, position: int, quiet: bool) -> None:
        self._client = client
        self._tree_id = tree_id
        self._position = position
        self._quiet = quiet
        self._cursor = 0
        self._streamed: dict[str | None, str] = {}
        self._line_is_open = False
        self._unseen: dict[str, str] = {}
        """The tool of each call whose job has not been seen to start."""
        self._model_job_id: str | None = None
        self._last_problem: tuple[str, str] | None = None

    async def skip_earlier_text(self) -> None:
        while (
            past := await self._client.trees.stream(self._tree_id, self._cursor, timeout=0)
        ).items:
            self._cursor = past.cursor

    def _end_line(self) -> None:
        if self._line_is_open:
            print(flush=True)
        self._line_is_open = False

    async def _text(self, timeout: float) -> None:
        found = await self._client.trees.stream(self._tree_id, self._cursor, timeout=timeout)
        self._cursor = found.cursor
        for piece in found.items:
            if piece.node_id not in self._streamed:
                self._end_line()
            self._streamed[piece.node_id] = self._streamed.get(piece.node_id, "") + piece.text
            print(output.escape_lines(piece.text), end="", flush=True)
            self._line_is_open = True

    async def _calls(self, timeout: float) -> None:
        found = await self._client.trees.watch(self._tree_id, self._position, timeout=timeout)
        self._position = found.position
        if timeout and not found.items:
            await self._explain_silence()
        for node in (node for node in found.items if node.content.type == "functioncall"):
            if (call := node.content.data)["name"] == agent.COMPLETION:
                self._model_job_id = job_id_of(self._tree_id, node.id)
            elif call["name"] != agent.ENTRY_NODE:
                self._unseen[job_id_of(self._tree_id, node.id)] = call["name"]
                self._end_line()
                output.print_notice(
                    f"· {call['name']} {output.brief(call.get('arguments', {}), 100)}"
                )

    async def _explain_silence(self) -> None:
        for job_id, tool in list(self._unseen.items()):
            with suppress(TasktrailError):  # It has no job until the call before it has finished.
                if (await self._client.jobs.get(job_id)).status == "queued":
                    output.print_notice(f"Waiting for a worker that offers {tool}. Ctrl-C cancels.")
                del self._unseen[job_id]
        if self._model_job_id:
            with suppress(TasktrailError):
                await self._explain_retries(self._model_job_id)

    async def _explain_retries(self, job_id: str) -> None:
        if (await self._client.jobs.get(job_id)).status != "suspended":
            return
        for attempt in (await self._client.jobs.steps(job_id)).items[-1:]:
            problem = isinstance(attempt.output, dict) and attempt.output.get("problem")
            if problem and (job_id, attempt.key) != self._last_problem:
                self._last_problem = (job_id, attempt.key)
                self._end_line()
                output.print_notice(f"Trying again soon, since {problem}. Ctrl-C cancels.")

    async def during(self, waiting: Awaitable[Turn]) -> Turn:
        async def repeat(look: Callable[[float], Awaitable[None]]) -> None:
            while True:
                await look(_SILENCE_S)

        looks = [] if self._quiet else [self._calls, self._text]
        tasks = [asyncio.create_task(repeat(look)) for look in looks]
        try:
            turn = await waiting
        finally:
            for task in tasks:
                task.cancel()
        for look in looks:
            await look(0)
        self._end_line()
        return turn

    def conclude(self, turn: Turn) -> None:
        data: Any = turn.answer.content.data if turn.answer else turn.status
        if turn.status != "answered":
            output.print_notice(f"error: {data.get('message') if isinstance(data, dict) else data}")
        elif turn.answer and self._streamed.get(turn.answer.parentID) != data:
            print(output.escape_lines(as_text(data)), flush=True)
        for source in (turn.answer and turn.answer.content.ann) or ():
            output.print_line(f"source: {source.get('url')}")


async def _answers(form: list[dict[str, Any]]) -> list[str] | None:
    answers = []
    for question in form:
        options = {str(number): one for number, one in enumerate(question.get("examples", ()), 1)}
        output.print_notice(
            "\n".join([question["title"], *(f"  {n}. {o}" for n, o in options.items())])
        )
        if (typed := await _read_line("? ")) is None:
            return None
        answers.append(options.get(typed, typed))
    return answers


def _form_of(wait: WaitInfo) -> list[dict[str, Any]] | None:
    """The wait's questions, if they are for the person at this terminal."""
    if wait.name != agent.ANSWERS or wait.senders or not isinstance(wait.payload_schema, dict):
        return None
    return wait.payload_schema.get("prefixItems")


async def _fill_in(client: Client, job_id: str, wait: WaitInfo, form: list[dict[str, Any]]) -> None:
    if (answers := await _answers(form)) is None:
        message = f"the question stays open; job {job_id} waits for the signal `answers`"
        raise TasktrailError("invalid", message)
    try:
        await client.jobs.answer(job_id, wait, answers)
    except TasktrailError as error:
        if error.code != "stale":
            raise
        output.print_notice("That question is no longer open, so your answer was not delivered.")


async def _handle_waits(client: Client, job_id: str, told: set[int | None]) -> None:
    """Ask the user the job's oldest questions, and say once whom each other wait is for."""
    for wait in (await client.jobs.get(job_id)).waits:
        if form := _form_of(wait):
            await _fill_in(client, job_id, wait, form)
            return
        if wait.kind == "signal" and wait.position not in told:
            told.add(wait.position)
            who = ", ".join(wait.senders or ["someone"])
            output.print_notice(
                f"{wait.prompt or ''}\nWaiting for {who} to send {wait.name!r} to job {job_id}"
            )
    await asyncio.sleep(_RECHECK_S)


async def _follow(client: Client, tree_id: str, number: int, screen: _Screen) -> Turn:
    told: set[int | None] = set()
    try:
        while (turn := await screen.during(client.trees.turn(tree_id, number))).wait:
            await _handle_waits(client, turn.wait.job_id, told)
    except asyncio.CancelledError:
        with suppress(TasktrailError):
            await client.trees.cancel(tree_id)
        raise
    return turn


def _app(path: str | None) -> App:
    return loading.load_app(path) if path else App()


@with_target
def chat(
    target: Target,
    app: Tools = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Names it, to go on later.")
    ] = None,
    settings: Annotated[
        str | None, typer.Option(metavar="JSON", help="For the entry node of a new conversation.")
    ] = None,
    destination: o.Destination = None,
) -> None:
    """Talk with the agent. Without --nats, the engine runs in this process. Ctrl-D ends it."""
    own = {} if settings is None else parsing.read_json(settings)
    if not isinstance(own, dict):
        raise TasktrailError("invalid", "--settings must be a JSON object", "settings")
    entry = {
        "entry_node": agent.ENTRY_NODE,
        "tool_settings": {agent.ENTRY_NODE: {"task_tools": True} | own},
    }

    async def converse(client: Client) -> bool:
        parameters = (await require_model(client._connection)).parameters or {}
        require_known(parameters, own, ("settings",))
        if problem := schemas.violation(orjson.dumps(parameters), orjson.dumps(own), "settings"):
            raise problem
        fields: dict[str, Any] = {"key": key, "destination": destination, **entry}
        if key and settings is None:
            with suppress(TasktrailError):
                fields = {"tree_id": (await client.trees.info(key=key)).tree_id}
        made = await client._connection.request("command", "tree.append", {"chains": [], **fields})
        tree_id, answered = made["result"]["tree_id"], True
        screen = _Screen(client, tree_id, made["position"], quiet=False)
        await screen.skip_earlier_text()
        output.print_notice(f"tree {tree_id}")
        while (text := await _read_line("> ")) is not None:
            if text:
                # Cancel what is open, since a question left from an earlier chat would block this
                # turn for ever.
                said = await client.command(
                    "tree.say", tree_id=tree_id, text=text, on_busy="cancel"
                )
                turn = await _follow(client, tree_id, said["turn"], screen)
                screen.conclude(turn)
                answered = has_succeeded(turn)
        return answered

    raise typer.Exit(0 if target.run_with_worker(_app(app), converse, "internal") else 1)


def _request(target: Target, verb: str, text: str, destination: str | None, as_json: bool) -> None:
    async def work(client: Client) -> Turn:
        tree_id = (await getattr(client.tasks, verb)(text, destination=destination)).tree_id
        screen = _Screen(client, tree_id, 0, quiet=as_json)
        turn = await _follow(client, tree_id, 1, screen)
        if as_json:
            output.print_json(turn.model_dump(mode="json"))
        else:
            screen.conclude(turn)
        return turn

    turn = target.run_with_worker(App(), work, "external") if target.db else target.run(work)
    raise typer.Exit(0 if has_succeeded(turn) else 1)


@with_target
def ask(
    target: Target, text: Request, destination: o.Destination = None, as_json: o.AsJson = False
) -> None:
    """Ask the model about your tasks and their runs. It can change nothing."""
    _request(target, "ask", text, destination, as_json)


@with_target
def update(
    target: Target, text: Request, destination: o.Destination = None, as_json: o.AsJson = False
) -> None:
    """Have the model create, change or cancel tasks. It asks if something is unclear."""
    _request(target, "update", text, destination, as_json)
