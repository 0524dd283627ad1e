"""The client for code without an event loop: scripts, notebooks, Django views."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

from tasktrail.adapters.client.audit import Audit
from tasktrail.adapters.client.jobs import Jobs
from tasktrail.adapters.client.projections import Projections
from tasktrail.adapters.client.tasks.client import Tasks
from tasktrail.adapters.client.tasks.conversation import Conversation
from tasktrail.adapters.client.tasks.handle import RunHandle
from tasktrail.adapters.client.trees.client import Trees
from tasktrail.adapters.client.trees.files import Files
from tasktrail.adapters.nats.link import DEFAULT_URL
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.sdk.client_tools import Tools
from tasktrail.adapters.sdk.remote import connect
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY

P = ParamSpec("P")
T = TypeVar("T")


class _Session:
    """An async client on a thread of its own."""

    def __init__(self, open_client: Callable[[], AbstractAsyncContextManager[Client]]) -> None:
        self.pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="tasktrail-client", daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        try:
            self.client = self.run(self._stack.enter_async_context(open_client()))
        except BaseException:
            self.close()
            raise

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()


class _Part:
    def __init__(self, session: Callable[[], _Session], target: Callable[[Client], Any]) -> None:
        self._session = session
        self._target = target


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[_Part, P], T]:
    @wraps(method)
    def call(part: _Part, /, *arguments: P.args, **options: P.kwargs) -> T:
        session = part._session()
        return session.run(method(part._target(session.client), *arguments, **options))

    return call


class BlockingJobs(_Part):
    spawn = _blocking(Jobs.spawn)
    get = _blocking(Jobs.get)
    wait = _blocking(Jobs.wait)
    cancel = _blocking(Jobs.cancel)
    retry = _blocking(Jobs.retry)
    signal = _blocking(Jobs.signal)
    answer = _blocking(Jobs.answer)
    move = _blocking(Jobs.move)
    roll_back = _blocking(Jobs.roll_back)
    pause = _blocking(Jobs.pause)
    resume = _blocking(Jobs.resume)
    list = _blocking(Jobs.list)
    steps = _blocking(Jobs.steps)
    handlers = _blocking(Jobs.handlers)

    # Written out, because `_blocking` would keep only the first overload.
    @overload
    def result(self, job_id: str, *, returns: type[T], timeout: float | None = None) -> T: ...

    @overload
    def result(self, job_id: str, *, returns: Any = Any, timeout: float | None = None) -> Any: ...

    def result(self, job_id: str, *, returns: Any = Any, timeout: float | None = None) -> Any:
        """The job's output. Raises `JobFailed`, or `TimeoutError` while the job goes on."""
        session = self._session()
        return session.run(session.client.jobs.result(job_id, returns=returns, timeout=timeout))


class BlockingTrees(_Part):
    append = _blocking(Trees.append)
    say = _blocking(Trees.say)
    turn = _blocking(Trees.turn)
    run_tasks = _blocking(Trees.run_tasks)
    process_tasks_detailed = _blocking(Trees.process_tasks_detailed)
    wait = _blocking(Trees.wait)
    watch = _blocking(Trees.watch)
    cancel = _blocking(Trees.cancel)
    pause = _blocking(Trees.pause)
    resume = _blocking(Trees.resume)
    info = _blocking(Trees.info)
    list = _blocking(Trees.list)
    get = _blocking(Trees.get)
    view = _blocking(Trees.view)
    context = _blocking(Trees.context)
    search = _blocking(Trees.search)
    stream = _blocking(Trees.stream)
    render = _blocking(Trees.render)
    export_archive = _blocking(Trees.export_archive)
    export_markdown = _blocking(Trees.export_markdown)
    import_archive = _blocking(Trees.import_archive)
    register_key = _blocking(Trees.register_key)
    revoke_key = _blocking(Trees.revoke_key)


class BlockingFiles(_Part):
    register = _blocking(Files.register)
    get = _blocking(Files.get)
    read = _blocking(Files.read)


class BlockingTools(_Part):
    list = _blocking(Tools.list)

    @contextmanager
    def offer(self, app: App, *, concurrency: int = DEFAULT_CONCURRENCY) -> Iterator[None]:
        """Inside this block, the app's tools run here, for the caller's own trees."""
        session, stack = self._session(), AsyncExitStack()
        offering = session.client.tools.offer(app, concurrency=concurrency)
        session.run(stack.enter_async_context(offering))
        try:
            yield
        finally:
            session.run(stack.aclose())


class BlockingRunHandle(_Part):
    run_key: str
    get = _blocking(RunHandle.get)
    pause = _blocking(RunHandle.pause)
    resume = _blocking(RunHandle.resume)
    interject = _blocking(RunHandle.interject)
    stop = _blocking(RunHandle.stop)
    wait = _blocking(RunHandle.wait)
    result = _blocking(RunHandle.result)


class BlockingConversation(_Part):
    tree_id: str
    wait = _blocking(Conversation.wait)
    answer = _blocking(Conversation.answer)
    result = _blocking(Conversation.result)
    interject = _blocking(Conversation.interject)
    pause = _blocking(Conversation.pause)
    resume = _blocking(Conversation.resume)
    stop = _blocking(Conversation.stop)


class BlockingTasks(_Part):
    create = _blocking(Tasks.create)
    create_many = _blocking(Tasks.create_many)
    apply = _blocking(Tasks.apply)
    edit = _blocking(Tasks.edit)
    edit_instance = _blocking(Tasks.edit_instance)
    pause = _blocking(Tasks.pause)
    resume = _blocking(Tasks.resume)
    cancel = _blocking(Tasks.cancel)
    delete = _blocking(Tasks.delete)
    due = _blocking(Tasks.due)
    receive = _blocking(Tasks.receive)
    save_contact = _blocking(Tasks.save_contact)
    remove_contact = _blocking(Tasks.remove_contact)
    store_function = _blocking(Tasks.store_function)
    open_review = _blocking(Tasks.open_review)
    close_review = _blocking(Tasks.close_review)
    attach_entrypoint = _blocking(Tasks.attach_entrypoint)
    submit_certification = _blocking(Tasks.submit_certification)
    waive_certification = _blocking(Tasks.waive_certification)
    settle_send = _blocking(Tasks.settle_send)
    get = _blocking(Tasks.get)
    list = _blocking(Tasks.list)
    instances = _blocking(Tasks.instances)
    activations = _blocking(Tasks.activations)
    runs = _blocking(Tasks.runs)
    outbound = _blocking(Tasks.outbound)
    aggregate = _blocking(Tasks.aggregate)
    preview = _blocking(Tasks.preview)
    contacts = _blocking(Tasks.contacts)
    function = _blocking(Tasks.function)
    search = _blocking(Tasks.search)
    _ask = _blocking(Tasks.ask)
    _update = _blocking(Tasks.update)
    _execute = _blocking(Tasks.execute)

    def execute(
        self,
        task_id: str,
        *,
        trigger_attempt_token: str | None = None,
        tags: Mapping[str, str] | None = None,
        command_id: str | None = None,
    ) -> BlockingRunHandle:
        """Start a run now."""
        started = self._execute(
            task_id, trigger_attempt_token=trigger_attempt_token, tags=tags, command_id=command_id
        )
        return self.run(started.run_key)

    def ask(self, text: str, *, destination: str | None = None) -> BlockingConversation:
        return self._wrapped(self._ask(text, destination=destination))

    def update(
        self, text: str, *, destination: str | None = None, clarify: bool = True
    ) -> BlockingConversation:
        return self._wrapped(self._update(text, destination=destination, clarify=clarify))

    def _wrapped(self, conversation: Conversation) -> BlockingConversation:
        handle = BlockingConversation(self._session, lambda client: conversation)
        handle.tree_id = conversation.tree_id
        return handle

    def run(self, run_key: str) -> BlockingRunHandle:
        handle = BlockingRunHandle(self._session, lambda client: client.tasks.run(run_key))
        handle.run_key = run_key
        return handle


class BlockingAudit(_Part):
    log = _blocking(Audit.log)
    why = _blocking(Audit.why)
    show = _blocking(Audit.show)
    head = _blocking(Audit.head)
    verify = _blocking(Audit.verify)


class BlockingProjections(_Part):
    rows = _blocking(Projections.rows)
    status = _blocking(Projections.status)
    rebuild = _blocking(Projections.rebuild)
    verify = _blocking(Projections.verify)


class BlockingClient(_Part):
    """`Client` without `await`. Threads may share it; it connects at first use and after a fork."""

    def __init__(self, open_client: Callable[[], AbstractAsyncContextManager[Client]]) -> None:
        super().__init__(self._current, lambda client: client)
        self._open_client = open_client
        self._open: _Session | None = None
        self._lock = threading.Lock()
        self.jobs = BlockingJobs(self._current, lambda client: client.jobs)
        self.trees = BlockingTrees(self._current, lambda client: client.trees)
        self.files = BlockingFiles(self._current, lambda client: client.files)
        self.tools = BlockingTools(self._current, lambda client: client.tools)
        self.tasks = BlockingTasks(self._current, lambda client: client.tasks)
        self.audit = BlockingAudit(self._current, lambda client: client.audit)
        self.projections = BlockingProjections(self._current, lambda client: client.projections)

    command = _blocking(Client.command)
    query = _blocking(Client.query)
    usage = _blocking(Client.usage)

    def _current(self) -> _Session:
        with self._lock:
            if self._open is None or self._open.pid != os.getpid():
                self._open = _Session(self._open_client)
            return self._open

    def close(self) -> None:
        with self._lock:
            if self._open and self._open.pid == os.getpid():
                self._open.close()
            self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect_blocking(
    url: str = DEFAULT_URL,
    *,
    namespace: str = "default",
    principal: str = "local",
    retry_for: float | None = 30,
) -> BlockingClient:
    """As `connect`, for code that is not async."""
    return BlockingClient(
        partial(connect, url, namespace=namespace, principal=principal, retry_for=retry_for)
    )
