"""`tasktrail tree replay`"""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import loading, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.adapters.cli.trees import replay_reports, replay_sets
from tasktrail.adapters.cli.trees.replay_sets import Outcome, Replayer
from tasktrail.adapters.sdk.client import Client
from tasktrail.adapters.worker.app import App
from tasktrail.domain.wire.errors import TasktrailError

_FAILURES = {"failed", "cancelled", "refused"}
_DIFFERENCES = {"different", "diverged"}


@with_target
def replay(
    target: Target,
    tree_id: Annotated[
        str | None, typer.Argument(metavar="[TREE_ID]", help="Or choose a set with --tag.")
    ] = None,
    tag: o.TagList = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model to try.")] = None,
    settings: Annotated[
        str | None, typer.Option(metavar="JSON", help="Entry node settings to try, or @file.")
    ] = None,
    live_tool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Really runs for a new call. May be repeated."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the newest N of a set.")
    ] = None,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many to replay at a time.")
    ] = 4,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Cancel one that takes longer.")
    ] = None,
    fail_on_difference: Annotated[
        bool, typer.Option("--fail-on-difference", help="Exit with 1 if any calls differ.")
    ] = False,
    app: Annotated[
        str | None, typer.Option(metavar="MODULE:app", help="With --db, offers the live tools.")
    ] = None,
    destination: o.Destination = None,
    as_json: o.AsJson = False,
) -> None:
    """Say conversations again with other settings, and compare. No tool runs."""
    tags, changes = parsing.read_tags(tag), _settings(settings, model)
    if (tree_id is None) == (tags is None):
        raise TasktrailError("invalid", "give either a TREE_ID or --tag, and not both", "tree_id")
    if app and not target.db:
        raise TasktrailError("invalid", "--app needs --db; a server has its own workers", "app")

    async def work(client: Client) -> dict[str, Outcome]:
        tree_ids = await replay_sets.tagged(client, tags, limit) if tags else [tree_id or ""]
        if not tree_ids:
            message = f"there is no tree to replay with {output.tags(tags or {})}"
            raise TasktrailError("not_found", message, "tags")
        replayer = Replayer(client, changes, live_tool or [], destination, timeout)
        with output.progress_bar("Replaying") as progress:
            return await replayer.replay_all(tree_ids, concurrency, progress)

    if target.db:
        outcomes = target.run_with_worker(loading.load_app(app) if app else App(), work, "external")
    else:
        outcomes = target.run(work)
    _raise_common_refusal(list(outcomes.values()))
    if as_json:
        output.print_json(replay_reports.as_json(outcomes))
    else:
        replay_reports.print_all(outcomes)
    verdicts = set(map(replay_reports.verdict, outcomes.values()))
    has_failed = verdicts & _FAILURES or verdicts == {"skipped"}
    raise typer.Exit(1 if has_failed or (fail_on_difference and verdicts & _DIFFERENCES) else 0)


def _settings(text: str | None, model: str | None) -> dict[str, Any]:
    settings = {} if text is None else parsing.read_json(text)
    if not isinstance(settings, dict):
        raise TasktrailError("invalid", "--settings must be a JSON object", "settings")
    if model is None:
        return settings
    # `--model "$UNSET"` in a script must not pass for a test of another model.
    if not model:
        raise TasktrailError("invalid", "--model is empty; give it a model's name", "model")
    if settings.get("model", model) != model:
        raise TasktrailError("invalid", "--model and --settings name different models", "model")
    return settings | {"model": model}


def _raise_common_refusal(outcomes: list[Outcome]) -> None:
    """If every tree was refused for one cause, such as a misspelled setting, say that once."""
    outcomes = [one for one in outcomes if replay_reports.verdict(one) != "skipped"] or outcomes
    errors = [one for one in outcomes if isinstance(one, TasktrailError)]
    if len(errors) == len(outcomes) and len({error.message for error in errors}) == 1:
        raise errors[0]
