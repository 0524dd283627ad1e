"""Checking linked nodes before they are recorded: signatures, files, schemas and references."""

from collections.abc import Iterable, Sequence

from tasktrail.commands.engine.checks import Check, schema_check
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.trees.files import require_registered
from tasktrail.commands.trees.guards import readable_node
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.trees import arguments, authors
from tasktrail.domain.trees.drafts import Draft, Path, refusal
from tasktrail.domain.trees.linking import Linked
from tasktrail.domain.trees.node import stream
from tasktrail.domain.wire.values import spell_path


def validate_nodes(unit: Unit, caller: Caller, owner: str, nodes: Iterable[Linked]) -> None:
    unit.require(checks_of_nodes(unit, caller, owner, nodes))


def checks_of_nodes(unit: Unit, caller: Caller, owner: str, nodes: Iterable[Linked]) -> list[Check]:
    """Refuse invalid nodes, and return the schema checks still to be run."""
    checks: list[Check] = []
    files: dict[str, str] = {}
    for where, node in nodes:
        if "authorId" in node or "sig" in node:
            _require_author(unit, caller, where, node)
        content, inside = node["content"], (*where, "content", "data")
        if content["type"] == "files":
            for number, file_id in enumerate(content["data"]):
                files.setdefault(file_id, spell_path((*inside, number)))
        elif content["type"] == "tooldefinition":
            field = spell_path((*inside, "parameters"))
            checks += schema_check(content["data"]["parameters"], field)
    require_registered(unit, caller, owner, files)
    return checks


def _require_author(unit: Unit, caller: Caller, where: Path, node: Draft) -> None:
    name = node.get("authorId")
    if name is None:
        raise refusal((*where, "sig"), "needs the authorId of its signer", "bad_signature")
    if "sig" not in node:
        if name != caller.name:
            problem = f"is not {caller.name}, so it needs that author's sig"
            raise refusal((*where, "authorId"), problem, "unproven_author", "forbidden")
        return
    author = unit.find(authors.stream(name), authors.Author)
    if not (author and author.keys):
        problem = f"cannot be checked, since {name!r} has registered no key"
        raise refusal((*where, "sig"), problem, "bad_signature")
    if not author.has_signed(node["id"], node["sig"]):
        problem = f"is not a signature of id {node['id']} under a key of {name!r}"
        raise refusal((*where, "sig"), problem, "bad_signature")


def validate_references(unit: Unit, author: Caller, tree_id: str, nodes: Sequence[Linked]) -> None:
    """Refuse calls that use a node which the author cannot read.

    A tool's subtasks skip this check. There, a bad reference fails only the call that has it.
    """
    wanted: dict[str, str] = {}
    for where, node in nodes:
        if node["content"]["type"] == "functioncall":
            inside = (*where, "content", "data", "arguments")
            own = node["content"]["data"].get("arguments", {})
            for path, node_id in arguments.references(own, inside).items():
                wanted.setdefault(node_id, spell_path((*inside, arguments.USE, path)))
    if not wanted:
        return

    for _, node in nodes:
        wanted.pop(node["id"], None)
    unit.load(stream(tree_id, node_id) for node_id in wanted)
    for node_id, field in wanted.items():
        readable_node(unit, author, tree_id, node_id, field)
