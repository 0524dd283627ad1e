"""`tasktrail data retention …` and `tasktrail data hold …`."""

from typing import Annotated, Any

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.data import confirming
from tasktrail.adapters.cli.data import selecting as s
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.input.parsing import read_tags
from tasktrail.adapters.cli.target import Target, with_target
from tasktrail.domain.wire.errors import TasktrailError

retention = typer.Typer(help="Forget work after a time. Off by default.", no_args_is_help=True)
hold = typer.Typer(help="Keep work from erasure and retention.", no_args_is_help=True)

_FALLBACK = "all work that no other policy covers"


@retention.command("set")
@with_target
def set_policy(
    target: Target,
    days: Annotated[float, typer.Option(metavar="N", help="How long finished work stays.")],
    tag: o.TagList = None,
    owner: s.Owner = None,
    handler: s.Handler = None,
    yes: confirming.Yes = False,
    as_json: o.AsJson = False,
) -> None:
    """Forget work once it has been finished or idle for some days, also work that is old now."""
    from tasktrail.commands.forgetting.rules import SetPolicy
    from tasktrail.domain.wire.messages import parse

    covers: dict[str, Any] = {"tags": read_tags(tag), "owner": owner, "handler": handler}
    parse(SetPolicy, covers | {"days": days})  # So that nobody confirms what is then refused.
    rule = f"{s.in_words(covers) or _FALLBACK}, once it has been finished or idle for {days:g} days"
    if not yes:
        confirming.confirm(output.escape(f"This forgets {rule}. That cannot be undone."))
    policy_id = target.run(lambda client: client.data.set_retention(days, **covers))
    output.print_result({"policy_id": policy_id}, as_json, f"Policy {policy_id} forgets {rule}.")


@retention.command("list")
@with_target
def list_policies(target: Target, as_json: o.AsJson = False) -> None:
    """Show the retention policies."""
    output.print_page(target.page("retention.list"), as_json, _print_policies)


def _print_policies(policies: list[dict[str, Any]]) -> None:
    rows = [
        (one["policy_id"], f"{one['days']:g}", s.in_words(one) or _FALLBACK, *_origin(one))
        for one in policies
    ]
    output.print_table(("policy", "days", "covers", "by", "set"), rows, spare=("set", "by"))


def _origin(rule: dict[str, Any]) -> tuple[str, str]:
    return rule["set_by"], output.timestamp(rule["set_at"])


@retention.command("remove")
@with_target
def remove_policy(
    target: Target,
    policy_id: Annotated[
        str, typer.Argument(metavar="POLICY_ID", help="As `data retention list` shows it.")
    ],
    yes: confirming.Yes = False,
    as_json: o.AsJson = False,
) -> None:
    """Remove a policy. Its work then falls under the others, which may be shorter."""
    policies = target.page("retention.list")["items"]
    others = [one["days"] for one in policies if one["policy_id"] != policy_id]
    if len(others) == len(policies):
        message = f"there is no policy {policy_id!r}; see `tasktrail data retention list`"
        raise TasktrailError("not_found", message, "policy_id")
    if not yes:
        confirming.confirm(
            f"Its work falls under the other policies, the shortest of {min(others):g} days."
            if others
            else "This turns retention off."
        )
    target.run(lambda client: client.data.remove_retention(policy_id))
    output.print_result({}, as_json, f"Removed policy {policy_id}.")


@hold.command("set")
@with_target
def set_hold(
    target: Target,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Such as the number of the case.")],
    tag: o.TagList = None,
    owner: s.Owner = None,
    job: s.Job = None,
    tree: s.Tree = None,
    task: s.Task = None,
    thread: s.Thread = None,
    contact: s.Contact = None,
    as_json: o.AsJson = False,
) -> None:
    """Put a legal hold on the selected work, and on any that comes later."""
    covers: dict[str, Any] = {"tags": read_tags(tag), "owner": owner, "contact_id": contact}
    covers |= {"job_id": job, "tree_id": tree, "task_id": task, "thread_id": thread}
    hold_id = target.run(lambda client: client.data.hold(reason=reason, **covers))
    text = f"Hold {hold_id} keeps {s.in_words(covers)}."
    output.print_result({"hold_id": hold_id}, as_json, text)


@hold.command("release")
@with_target
def release_hold(
    target: Target,
    hold_id: Annotated[
        str, typer.Argument(metavar="HOLD_ID", help="As `data hold list` shows it.")
    ],
    as_json: o.AsJson = False,
) -> None:
    """End a legal hold, as an admin. Retention may then take the work at once."""
    target.run(lambda client: client.data.release(hold_id))
    output.print_result({}, as_json, f"Released hold {hold_id}.")


@hold.command("list")
@with_target
def list_holds(target: Target, as_json: o.AsJson = False) -> None:
    """Show the legal holds that are in force."""
    output.print_page(target.page("hold.list"), as_json, _print_holds)


def _print_holds(holds: list[dict[str, Any]]) -> None:
    rows = [(one["hold_id"], s.in_words(one), one["reason"], *_origin(one)) for one in holds]
    output.print_table(("hold", "covers", "reason", "by", "set"), rows, spare=("set", "by"))
