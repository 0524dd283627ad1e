"""The commands of `tasktrail`, in the order of its help. Each is imported only when it is used."""

from collections.abc import Callable

from tasktrail.adapters.cli.lazy_group import Load, Loaded, Part

PARTS: dict[str, Part] = {}


def _part(name: str, summary: str | None) -> Callable[[Load], Load]:
    def add(load: Load) -> Load:
        PARTS[name] = Part(name, summary, load)
        return load

    return add


@_part("serve", "Run the server.")
def _serve() -> Loaded:
    from tasktrail.adapters.cli.processes import serve

    return serve.serve


@_part("worker", "Run a worker for an app's handlers and tools.")
def _worker() -> Loaded:
    from tasktrail.adapters.cli.processes import workers

    return workers.worker


@_part("run", "Run one job in this process, and print its output.")
def _run() -> Loaded:
    from tasktrail.adapters.cli.processes import workers

    return workers.run


@_part("chat", "Talk with the agent.")
def _chat() -> Loaded:
    from tasktrail.adapters.cli.trees import chat

    return chat.chat


@_part("mcp", "Let a coding assistant ask queries, over MCP.")
def _mcp() -> Loaded:
    from tasktrail.adapters.cli.processes import mcp

    return mcp.mcp


@_part("usage", "Add up the tokens and the cost of model calls.")
def _usage() -> Loaded:
    from tasktrail.adapters.cli.usage import usage

    return usage.usage


@_part("send", "Send any command, and print its reply.")
def _send() -> Loaded:
    from tasktrail.adapters.cli import wire

    return wire.send


@_part("query", "Ask any query, and print its reply.")
def _query() -> Loaded:
    from tasktrail.adapters.cli import wire

    return wire.query


@_part("nats-config", "Write a NATS configuration in which each user can be only itself.")
def _nats_config() -> Loaded:
    from tasktrail.adapters.cli.access import nats_config

    return nats_config.nats_config


@_part("offline-run", summary=None)
def _offline_run() -> Loaded:
    from tasktrail.adapters.cli.processes import workers

    return workers.offline_run


@_part("job", "List, show and act on jobs.")
def _job() -> Loaded:
    from tasktrail.adapters.cli.jobs import check, finding, jobs, sends

    for command in (finding.find, sends.sends, sends.settle, check.check):
        jobs.app.command()(command)
    return jobs.app


@_part("tree", "List, show, move and act on trees.")
def _tree() -> Loaded:
    from tasktrail.adapters.cli.trees import trees

    return trees.app


@_part("task", "Schedule, run and follow tasks.")
def _task() -> Loaded:
    from tasktrail.adapters.cli.tasks import editing, tasks
    from tasktrail.adapters.cli.trees import chat

    for command in (editing.edit, editing.delete, chat.ask, chat.update):
        tasks.app.command()(command)
    return tasks.app


@_part("outbox", "Relay the spawns of an app's own transactions.")
def _outbox() -> Loaded:
    from tasktrail.adapters.cli import outbox

    return outbox.app


@_part("access", "Manage roles and teams.")
def _access() -> Loaded:
    from tasktrail.adapters.cli.access import roles

    return roles.app


@_part("quota", "Limit how much an owner may have at once.")
def _quota() -> Loaded:
    from tasktrail.adapters.cli.access import quotas

    return quotas.app


@_part("budget", "Limit the tokens or the cost of model calls.")
def _budget() -> Loaded:
    from tasktrail.adapters.cli.usage import budgets

    return budgets.app


@_part("price", "Say what models cost.")
def _price() -> Loaded:
    from tasktrail.adapters.cli.usage import prices

    return prices.app


@_part("token", "Manage the tokens of the HTTP API and the console.")
def _token() -> Loaded:
    from tasktrail.adapters.cli.access import tokens

    return tokens.app


@_part("projections", "Check and rebuild the tables that queries read.")
def _projections() -> Loaded:
    from tasktrail.adapters.cli import projections

    return projections.app


@_part("data", "Erase data, retire it after a time, or hold it.")
def _data() -> Loaded:
    from tasktrail.adapters.cli.data import certificates, erasing, ledger, rules

    for command in (certificates.certificate, ledger.ledger, ledger.reapply):
        erasing.app.command()(command)
    erasing.app.add_typer(rules.retention, name="retention")
    erasing.app.add_typer(rules.hold, name="hold")
    return erasing.app


@_part("audit", "Ask what happened and why, and prove it.")
def _audit() -> Loaded:
    from tasktrail.adapters.cli.audit import history, proof

    history.app.add_typer(proof.app)
    return history.app
