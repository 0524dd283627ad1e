# Written by `python -m infra.blocking_stub` from the async client. Do not edit it.

import builtins
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, Unpack, overload

from tasktrail.adapters.client.bulk import BulkOptions, BulkResult
from tasktrail.adapters.client.data import Selector
from tasktrail.adapters.client.jobs import SpawnOptions, T
from tasktrail.adapters.client.operations import Progress
from tasktrail.adapters.client.tasks.options import (
    Filters,
    InstanceChanges,
    Patterns,
    TaskChanges,
    TaskOptions,
    When,
)
from tasktrail.adapters.client.tasks.reading import Figures, Subject, Times
from tasktrail.adapters.client.threads import ThreadEntries
from tasktrail.adapters.client.trees.client import NestedChains
from tasktrail.adapters.client.trees.options import AppendOptions, SettleOptions, TreeOptions
from tasktrail.adapters.client.trees.reading import Selection
from tasktrail.adapters.client.trees.replays import ReplayReport
from tasktrail.adapters.client.trees.settlement import QuitCondition, Settlement
from tasktrail.adapters.client.usage import UsageFilters
from tasktrail.adapters.sdk.mirrors import ClientMirror, Mirror
from tasktrail.adapters.worker.app import App
from tasktrail.adapters.worker.worker import DEFAULT_CONCURRENCY
from tasktrail.commands.jobs.control import Cancellation
from tasktrail.commands.jobs.retrying import Retried
from tasktrail.commands.jobs.spawning import SpawnResult
from tasktrail.commands.tasks.control import TaskCancellation
from tasktrail.commands.tasks.defining import TaskSaved
from tasktrail.commands.tasks.firing import Delivered
from tasktrail.commands.tasks.receiving import Candidate
from tasktrail.commands.tasks.reviews import Verdict
from tasktrail.commands.trees import appending, importing, messages
from tasktrail.domain import limits
from tasktrail.domain.audit.views import EventInfo, Head, LogReport, Shown
from tasktrail.domain.forgetting.views import Erasure, ErasureInfo, HoldInfo, PolicyInfo, Space
from tasktrail.domain.jobs import outbound as _outbound
from tasktrail.domain.jobs.events import Status
from tasktrail.domain.jobs.views import HandlerInfo, JobInfo, JobPieces, StepInfo, WaitInfo
from tasktrail.domain.projections.own import ProjectedRow
from tasktrail.domain.projections.views import ProjectionsReport, ProjectionStatus
from tasktrail.domain.search.views import Hits
from tasktrail.domain.tasks import events as e
from tasktrail.domain.tasks import run as _run
from tasktrail.domain.tasks import views
from tasktrail.domain.tasks.definition import Priority
from tasktrail.domain.tasks.run import State
from tasktrail.domain.tasks.views import RunInfo
from tasktrail.domain.threads.thread import ThreadInfo
from tasktrail.domain.trees.drafts import Chains
from tasktrail.domain.trees.views import (
    FileInfo,
    NewNodes,
    Node,
    OpenWait,
    Pieces,
    ToolInfo,
    TreeInfo,
    TreeStatus,
    Turn,
)
from tasktrail.domain.usage.budgets import BudgetInfo, OnExhausted, Period
from tasktrail.domain.usage.prices import PriceInfo
from tasktrail.domain.usage.usage import Usage, UsageGroup
from tasktrail.domain.wire.messages import Page

class BlockingJobs(Mirror):
    """`Jobs` without `await`."""
    def spawn(
        self,
        handler: str,
        *,
        key: str | None = None,
        command_id: str | None = None,
        debounce_key: str | None = None,
        max_delay_s: float | None = None,
        **options: Unpack[SpawnOptions],
    ) -> SpawnResult:
        """Start a job. With a `key`, the same request always gives the same job.

        With a `debounce_key`, it merges into a like job that still waits out its `delay_s`."""
    def get(
        self, job_id: str | None = None, *, key: str | None = None, stale: bool = False
    ) -> JobInfo: ...
    def wait(self, job_id: str, *, timeout: float | None = None) -> JobInfo:
        """The job as soon as it has ended, or as it is when `timeout` seconds have passed."""
    @overload
    def result(self, job_id: str, *, returns: type[T], timeout: float | None = None) -> T:
        """The job's output: plain JSON, or a value of the type that `returns` names.

        Raises `JobFailed`, or `TimeoutError` while the job goes on."""
    @overload
    def result(self, job_id: str, *, returns: Any = Any, timeout: float | None = None) -> Any:
        """The job's output: plain JSON, or a value of the type that `returns` names.

        Raises `JobFailed`, or `TimeoutError` while the job goes on."""
    def stream(
        self, job_id: str, cursor: int = 0, *, timeout: float = limits.DEFAULT_WAIT_S
    ) -> JobPieces:
        """Wait for text that the job streams. Pass the result's `cursor` to the next call.

        It also returns when the job suspends or ends, which its `status` tells."""
    def cancel(self, job_id: str) -> Cancellation:
        """Cancel the job and all that it spawned. The result's `status` is how it has ended."""
    def retry(self, job_id: str, *, from_step: str | None = None) -> Retried:
        """Start a new job from a failed one. It keeps the completed steps before `from_step`."""
    def signal(
        self,
        job_id: str,
        name: str,
        payload: Any = None,
        *,
        wait_key: str | None = None,
        command_id: str | None = None,
    ) -> None:
        """Send a signal. With `wait_key` it goes only to that wait, or fails as `stale`."""
    def answer(self, job_id: str, wait: WaitInfo, payload: Any = None) -> None:
        """Answer one of the job's `waits`. If that wait has closed, this fails as `stale`."""
    def move(
        self,
        job_ids: str | Sequence[str] | None = None,
        *,
        to_version: str,
        handler: str | None = None,
        version: str | None = None,
    ) -> int:
        """Give live jobs to another version of their handler, and return how many have moved.

        Name them by their ids, or take all of one `handler` and `version` that you may change."""
    def roll_back(self, name: str, version: str) -> None:
        """Make an earlier version of a handler the one that validates new spawns. For admins."""
    def pause(self, job_id: str) -> None: ...
    def resume(self, job_id: str) -> None: ...
    def cancel_many(self, **options: Unpack[BulkOptions]) -> BulkResult:
        """Cancel the live jobs that the filters of `list` select, with all that they spawned."""
    def retry_many(
        self, *, from_step: str | None = None, **options: Unpack[BulkOptions]
    ) -> BulkResult:
        """Retry the selected jobs that have no retry yet. The default `status` is `failed`."""
    def pause_many(self, **options: Unpack[BulkOptions]) -> BulkResult:
        """Pause the live jobs that the filters of `list` select."""
    def resume_many(self, **options: Unpack[BulkOptions]) -> BulkResult:
        """Resume the paused jobs that the filters of `list` select."""
    def list(
        self,
        *,
        status: Status | None = None,
        handler: str | None = None,
        parent_id: str | None = None,
        tags: Mapping[str, str] | None = None,
        waiting_for: str | None = None,
        text: str | None = None,
        retry_of: str | Sequence[str] | None = None,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
        stale: bool = False,
    ) -> Page[JobInfo]: ...
    def steps(
        self, job_id: str, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[StepInfo]: ...
    def handlers(
        self, *, name: str | None = None, cursor: str | None = None, limit: int | None = None
    ) -> Page[HandlerInfo]: ...

class BlockingTrees(Mirror):
    """`Trees` without `await`."""
    def append(self, chains: Chains, **options: Unpack[AppendOptions]) -> appending.Appended:
        """Append a draft, a list of them, or a list of lists that run in parallel."""
    def say(
        self,
        text: str,
        *,
        tree_id: str | None = None,
        key: str | None = None,
        files: Sequence[str] | None = None,
        on_busy: messages.OnBusy = "queue",
        command_id: str | None = None,
        timeout: float | None = None,
        **options: Unpack[TreeOptions],
    ) -> Turn:
        """Take a user's turn, and wait for its answer, its failure or a wait for a signal."""
    def turn(self, tree_id: str, turn: int, *, timeout: float | None = None) -> Turn:
        """The turn once it has ended or waits for a signal, or as it is after `timeout` seconds."""
    def wait(self, tree_id: str, *, timeout: float | None = None) -> bool:
        """True as soon as no call is open, or False after `timeout` seconds."""
    def watch(
        self, tree_id: str, position: int = 0, *, timeout: float = limits.DEFAULT_WAIT_S
    ) -> NewNodes:
        """Wait for nodes after `position`. Pass the result's `position` to the next call."""
    def stream(
        self, tree_id: str, cursor: int = 0, *, timeout: float = limits.DEFAULT_WAIT_S
    ) -> Pieces:
        """Wait for text that calls have streamed. Pass the result's `cursor` to the next call."""
    def cancel(self, tree_id: str, node_id: str | None = None) -> int:
        """Close the open calls: all, or one and those under it. Returns how many."""
    def configure(
        self, tree_id: str, tool_settings: Mapping[str, Mapping[str, Any] | None]
    ) -> dict[str, dict[str, Any]]:
        """Merge these into the tree's settings, and return them all. None clears."""
    def pause(self, tree_id: str) -> None: ...
    def resume(self, tree_id: str) -> None: ...
    def view(self, tree_id: str) -> NestedChains:
        """The top-level chains, with each call's state and the chains under it."""
    def export_archive(self, tree_id: str) -> dict[str, Any]:
        """The tree as Taskyon's `{version, contents, tasks}`, with its files."""
    def export_markdown(self, tree_id: str) -> str: ...
    def import_archive(
        self, archive: Any, *, key: str | None = None, **options: Unpack[TreeOptions]
    ) -> importing.Imported:
        """Make a tree from an export, or from a flat list of drafts. Nothing is executed."""
    def replay(
        self,
        tree_id: str,
        *,
        settings: Mapping[str, Any] | None = None,
        live_tools: Sequence[str] | None = None,
        destination: str | None = None,
        command_id: str | None = None,
        timeout: float | None = None,
    ) -> ReplayReport:
        """Say the tree's turns again in a new tree, where calls get their recorded results.

        Only `live_tools` can run. After `timeout` seconds the report is `running`, and the replay
        goes on."""
    def replay_report(self, tree_id: str, *, timeout: float | None = None) -> ReplayReport:
        """The report on the replay in this tree, once it has ended or `timeout` has passed."""
    def register_key(self, public_key: str) -> None:
        """Let nodes that are signed with this Ed25519 key name the caller as their author."""
    def revoke_key(self, public_key: str) -> None: ...
    def run_tasks(
        self, chains: Chains, quit_condition: QuitCondition, **options: Unpack[SettleOptions]
    ) -> Node:
        """Append `chains`, and return the first new descendant that matches `quit_condition`.

        Raises `TreeFailed` or `TimeoutError`."""
    def process_tasks_detailed(
        self, chains: Chains, quit_condition: QuitCondition, **options: Unpack[SettleOptions]
    ) -> Settlement:
        """Append `chains`, and follow their new descendants until one matches or is an error."""
    def list(
        self,
        *,
        status: TreeStatus | None = None,
        tags: Mapping[str, str] | None = None,
        text: str | None = None,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[TreeInfo]: ...
    def info(self, tree_id: str | None = None, *, key: str | None = None) -> TreeInfo: ...
    def get(self, tree_id: str, node_ids: Iterable[str] | None = None) -> builtins.list[Node]:
        """Every node in the order of its appending, or those of `node_ids` that the tree has."""
    def context(
        self,
        tree_id: str,
        node_id: str,
        *,
        position: int | None = None,
        **selection: Unpack[Selection],
    ) -> builtins.list[Node]:
        """The context of a node, oldest first. With `position`, as the tree was then."""
    def search(self, text: str, *, tree_id: str | None = None, limit: int | None = None) -> Hits:
        """The nodes that are nearest in meaning, in one tree or in all that the caller may read."""
    def render(self, tree_id: str, nodes: Sequence[Node]) -> builtins.list[Node]:
        """Copies for display, in whose messages each `{{_t:<id>}}` is filled in."""

class BlockingFiles(Mirror):
    """`Files` without `await`."""
    def register(
        self, data: bytes, *, name: str, type: str | None = None, destination: str | None = None
    ) -> FileInfo:
        """Store bytes, for `files` nodes to name. The same bytes always give the same id."""
    def get(self, file_id: str, *, owner: str | None = None) -> FileInfo:
        """A file's name, type and size. An auditor can name another `owner`."""
    def read(self, file_id: str, *, owner: str | None = None) -> bytes: ...

class BlockingTools(Mirror):
    """`Tools` without `await`."""
    @contextmanager
    def offer(self, app: App, *, concurrency: int = DEFAULT_CONCURRENCY) -> Iterator[None]:
        """Inside this block, the app's tools run here, for the caller's own trees."""
    def list(self) -> builtins.list[ToolInfo]:
        """The tools that the caller may call, by name."""

class BlockingThreads(Mirror):
    """`Threads` without `await`."""
    def read(
        self, name: str, cursor: str | None = None, *, destination: str | None = None
    ) -> ThreadEntries:
        """All the entries that come after `cursor`."""
    def append(
        self,
        name: str,
        entries: Sequence[Any],
        *,
        after: str | None,
        destination: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> str:
        """Add entries at the end, which must be `after`, and return the new end.

        It is a `conflict` if someone else has appended since. A job gives no `destination` or
        `tags`, since it appends with its own."""
    def list(
        self, *, destination: str | None = None, cursor: str | None = None, limit: int | None = None
    ) -> Page[ThreadInfo]: ...

class BlockingBudgets(Mirror):
    """`Budgets` without `await`."""
    def set(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
        tree_id: str | None = None,
        tokens: int | None = None,
        cost: float | None = None,
        per: Period = "total",
        on_exhausted: OnExhausted = "fail",
    ) -> BudgetInfo:
        """Limit the `tokens`, or the `cost` in US dollars, of some work and all that it starts.

        A new budget counts from now. Setting it again changes its limit, and keeps its count."""
    def remove(self, budget_id: str) -> None:
        """Remove a budget. The calls that wait for it go on."""
    def list(
        self,
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
        tree_id: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[BudgetInfo]:
        """The budgets that the caller may see, with what is spent and reserved."""

class BlockingPrices(Mirror):
    """`Prices` without `await`."""
    def set(
        self,
        model: str,
        *,
        input: float,
        output: float,
        cached: float | None = None,
        cache_write: float | None = None,
    ) -> PriceInfo:
        """Set US dollars for a million tokens, as an admin. The last two default to `input`."""
    def remove(self, model: str) -> None: ...
    def list(self, *, cursor: str | None = None, limit: int | None = None) -> Page[PriceInfo]: ...

class BlockingData(Mirror):
    """`Data` without `await`."""
    def erase(self, *, reason: str, dry_run: bool = False, **selector: Unpack[Selector]) -> Erasure:
        """Cancel the selected work and forget it. This cannot be undone.

        Nobody can read it once this returns. `wait` tells when its bytes are gone too. `reason`
        stays in the log, so it must not say who is erased."""
    def wait(
        self, erasure_id: int, *, progress: Callable[[int, int], None] | None = None
    ) -> ErasureInfo:
        """Wait until an erasure has finished. `progress` gets the batches done and their total."""
    def erasure(self, erasure_id: int) -> ErasureInfo: ...
    def erasures(self, *, cursor: str | None = None, limit: int | None = None) -> Page[ErasureInfo]:
        """Erasures and rounds of retention, newest first."""
    def hold(self, *, reason: str, **selector: Unpack[Selector]) -> str:
        """Keep the selected work from erasure and retention, and return the hold's id."""
    def release(self, hold_id: str) -> None:
        """End a legal hold, as an admin."""
    def holds(self) -> list[HoldInfo]: ...
    def set_retention(
        self,
        days: float,
        *,
        tags: Mapping[str, str] | None = None,
        owner: str | None = None,
        handler: str | None = None,
    ) -> str:
        """Forget work once it has been finished or idle for `days`, and return the policy's id."""
    def remove_retention(self, policy_id: str) -> None: ...
    def retention(self) -> list[PolicyInfo]: ...
    def space(self, *, cursor: str | None = None, limit: int | None = None) -> Page[Space]:
        """What takes the space, by owner, kind and handler, largest first."""

class BlockingAudit(Mirror):
    """`Audit` without `await`."""
    def log(
        self,
        *,
        job_id: str | None = None,
        tree_id: str | None = None,
        task_id: str | None = None,
        run_key: str | None = None,
        tags: Mapping[str, str] | None = None,
        by: str | None = None,
        type: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        after: int | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[EventInfo]:
        """Events in order. A job, tree, task or run includes all that it started."""
    def why(
        self,
        subject: str | int,
        node_id: str | None = None,
        *,
        every_cause: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[EventInfo]:
        """The chain of causes, newest first, of a position, an id's latest event, or a node.

        With `every_cause`, it also follows the `other_causes` of each event."""
    def show(self, id: str, *, at: int | datetime | str | None = None) -> Shown:
        """The job, tree or task as it was at a position or a time."""
    def head(self) -> Head: ...
    def verify(self, *, head: str | None = None, progress: Progress | None = None) -> LogReport:
        """Recompute the hash chain, and check it against a `head` that was kept elsewhere."""

class BlockingProjections(Mirror):
    """`Projections` without `await`."""
    def rows(
        self,
        name: str,
        *,
        owner: str | None = None,
        prefix: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[ProjectedRow]:
        """The rows of a projection of your own, sorted by owner and then by key."""
    def status(self) -> list[ProjectionStatus]: ...
    def rebuild(
        self, names: Sequence[str] | None = None, *, progress: Progress | None = None
    ) -> int:
        """Rebuild from the log while the server goes on. Returns the position that was reached."""
    def verify(
        self, names: Sequence[str] | None = None, *, progress: Progress | None = None
    ) -> ProjectionsReport: ...

class BlockingConversation(Mirror):
    """`Conversation` without `await`."""

    tree_id: str
    def wait(self, *, timeout: float | None = None) -> Turn:
        """Wait until the request has ended, or is `waiting` with questions to `answer`."""
    def answer(self, answers: Sequence[str], *, to: OpenWait | None = None) -> None:
        """Give one answer for each question that `wait` last returned, or that `to` holds.

        If those questions have closed, this fails as `stale`. It never answers later ones."""
    def result(self, *, timeout: float | None = None) -> str:
        """Wait for the final answer's text. Raises `TurnFailed` or `TimeoutError`."""
    def interject(self, message: str) -> None:
        """Add a message, which the next model call will see."""
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def stop(self) -> None: ...

class BlockingRunHandle(Mirror):
    """`RunHandle` without `await`. It needs only its key, so it still works after a fork."""

    run_key: str
    def get(self) -> RunInfo: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def interject(self, message: str) -> None:
        """Give a message to an agentic run's next model call, or signal `interject` to a job."""
    def stop(self, reason: str | None = None) -> State:
        """Stop the run, and return its final state. One that had already ended keeps its state."""
    def wait(self, *, timeout: float | None = None) -> RunInfo:
        """The run as soon as it has ended, or as it is when `timeout` seconds have passed."""
    def result(self, *, timeout: float | None = None) -> Any:
        """Its job's output, or its answer's data. Raises `RunFailed`, or `TimeoutError`."""

class BlockingTasks(Mirror):
    """`Tasks` without `await`."""
    def create(self, name: str, description: str, **options: Unpack[TaskOptions]) -> TaskSaved:
        """With a `key`, the same request always gives the same task."""
    def create_many(self, tasks: Sequence[Mapping[str, Any]]) -> builtins.list[TaskSaved]:
        """Create all of these tasks, or none. Each mapping has the arguments of `create`."""
    def apply(self, tasks: Sequence[Mapping[str, Any]]) -> builtins.list[TaskSaved]:
        """Create or update each so that it is as given, all or none. `key` defaults to `name`."""
    def edit(self, task_id: str, **changes: Unpack[TaskChanges]) -> TaskSaved:
        """Send `task.update`: change the definition and the armed instance. `None` clears."""
    def edit_instance(
        self, task_id: str, instance_id: int, **changes: Unpack[InstanceChanges]
    ) -> None:
        """Change only the task's next instance, or skip it with `status="cancelled"`."""
    def ask(self, text: str, *, destination: str | None = None) -> BlockingConversation:
        """Have a model answer a question about tasks and runs. It can change nothing."""
    def update(
        self, text: str, *, destination: str | None = None, clarify: bool = True
    ) -> BlockingConversation:
        """Have a model create, change or cancel tasks. For given fields, use `edit`.

        Without `clarify` it asks no questions, for a caller that has nobody to answer them."""
    def pause(self, task_id: str) -> None: ...
    def resume(self, task_id: str) -> None: ...
    def cancel(self, task_id: str, *, stop_active: bool = False) -> TaskCancellation: ...
    def delete(self, task_id: str) -> None: ...
    def execute(
        self,
        task_id: str,
        *,
        trigger_attempt_token: str | None = None,
        tags: Mapping[str, str] | None = None,
        command_id: str | None = None,
    ) -> BlockingRunHandle:
        """Start a run now."""
    def run(self, run_key: str) -> BlockingRunHandle: ...
    def due(
        self,
        task_id: str,
        scheduled_for: datetime | str,
        activation_revision: str,
        *,
        visibility_policy: str | None = None,
    ) -> Delivered:
        """For an outside scheduler: say that a slot of `activations` has come."""
    def receive(
        self,
        medium: str,
        source_ref: str,
        *,
        contact_id: str | None = None,
        address: str | None = None,
        content: Any = None,
        destination: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> builtins.list[Candidate]:
        """Offer an inbound message to the triggers. The same `source_ref` gives the same tokens."""
    def save_contact(
        self,
        name: str,
        addresses: str | Sequence[str] = (),
        *,
        contact_id: str | None = None,
        response_policy: str | None = None,
        destination: str | None = None,
    ) -> str:
        """Create or update a contact, and return its id."""
    def remove_contact(self, contact_id: str, *, destination: str | None = None) -> None: ...
    def store_function(
        self,
        name: str,
        code: str,
        *,
        description: str | None = None,
        input_schema: Mapping[str, Any] | bool | None = None,
        tools: Sequence[str] | None = None,
        destination: str | None = None,
    ) -> str:
        """Store code, and return its id for an `entrypoint`. `tools` limits what it may call."""
    def open_review(self, task_id: str) -> None: ...
    def close_review(self, task_id: str) -> None: ...
    def attach_entrypoint(
        self,
        task_id: str,
        entrypoint: str,
        *,
        rationale: str,
        equivalence_manifest: Mapping[str, Any],
        anti_oversimplification_checklist: Mapping[str, Any] | Sequence[Any],
    ) -> None: ...
    def submit_certification(
        self, task_id: str, certification_evidence: Mapping[str, Any], *, promotion_rationale: str
    ) -> Verdict:
        """Ask that the task may run offline. A rejection is a result, with its reasons."""
    def waive_certification(self, task_id: str, reason: str) -> None:
        """Let the task run offline without a certification. For admins."""
    def settle_send(self, send_id: str, output: Any = None, *, error: str | None = None) -> None:
        """Say what came of a pending send: its output, or with `error`, that it did not go out."""
    def get(
        self, task_id: str | None = None, *, key: str | None = None, destination: str | None = None
    ) -> views.TaskInfo: ...
    def list(
        self,
        *,
        status: e.Status | None = None,
        priority: Priority | None = None,
        paused: bool | None = None,
        overdue: bool | None = None,
        text: str | None = None,
        **filters: Unpack[Filters],
    ) -> Page[views.TaskInfo]: ...
    def search(self, text: str, *, limit: int | None = None) -> Hits:
        """The tasks that are nearest in meaning."""
    def instances(
        self,
        task_id: str,
        *,
        newest_first: bool = False,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[views.InstanceInfo]: ...
    def activations(
        self,
        *,
        kind: views.Kind | None = None,
        execution_mode: e.Mode | None = None,
        medium: str | None = None,
        soonest: bool = False,
        **filters: Unpack[Filters],
    ) -> Page[views.ActivationInfo]: ...
    def runs(
        self,
        *,
        state: _run.State | None = None,
        source_type: e.Source | None = None,
        execution_mode: e.Mode | None = None,
        **filters: Unpack[Filters],
    ) -> Page[views.RunInfo]: ...
    def outbound(
        self,
        *,
        status: _outbound.Status | None = None,
        run_key: str | None = None,
        **filters: Unpack[Filters],
    ) -> Page[_outbound.SendInfo]: ...
    def aggregate(
        self,
        /,
        of: Subject,
        metric: Literal["count", "sum", "mean", "min", "max"] = "count",
        field: str | None = None,
        *,
        group_by: str | Sequence[str] = (),
        **filters: Any,
    ) -> Figures:
        """Compute one figure for each group of the tasks, runs or other items that match."""
    def preview(
        self,
        task_id: str | None = None,
        *,
        start_at: When | None = None,
        repeat: Patterns | None = None,
        timezone: str | None = None,
        after: When | None = None,
        limit: int | None = None,
    ) -> Times:
        """The next times of a task, or of a pattern."""
    def contacts(
        self,
        text: str | None = None,
        *,
        destination: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[views.ContactInfo]: ...
    def function(self, function_id: str) -> views.FunctionInfo: ...

class BlockingClient(ClientMirror):
    """`Client` without `await`. Threads may share it; it connects at first use and after a fork."""

    jobs: BlockingJobs
    files: BlockingFiles
    trees: BlockingTrees
    tools: BlockingTools
    tasks: BlockingTasks
    threads: BlockingThreads
    budgets: BlockingBudgets
    prices: BlockingPrices
    audit: BlockingAudit
    data: BlockingData
    projections: BlockingProjections
    def command(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any command by its wire name. It is retried under one id, so it happens once."""
    def query(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any query by its wire name. Large values stay as references."""
    def usage(
        self,
        *,
        tree_id: str | None = None,
        run_key: str | None = None,
        task_id: str | None = None,
        **filters: Unpack[UsageFilters],
    ) -> Usage:
        """The tokens and cost of the visible model calls that pass the filters.

        A `tree_id` includes the tree's sub-agents."""
    def usage_by(
        self,
        *group_by: str,
        tree_id: str | None = None,
        run_key: str | None = None,
        task_id: str | None = None,
        **filters: Unpack[UsageFilters],
    ) -> list[UsageGroup]:
        """As `usage`, for each group. Group by `model`, `day`, `tags.NAME` or any other field."""
