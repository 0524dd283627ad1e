"""The agent is written as a user's tools and jobs would be."""

import ast
from pathlib import Path

import tasktrail
from tasktrail.adapters import agent

USED_AS_BY_USERS = {
    *tasktrail.__all__,
    "drafts",
    # These are the types of public members and arguments, and serve as annotations.
    *("Files", "Models", "Selection", "TreeReader"),
}
NOT_PUBLIC = {
    "masked": "keeps the model's key out of the log",
    "secrets_in_url": "keeps the model's key out of the log",
    "sounds_secret": "keeps the model's key out of the log",
    "from_environment": "finds the server of `--embeddings gateway:NAME`",
    **dict.fromkeys(("COMPATIBLE", "Location", "locate", "split_name"), "find a `Model`'s server"),
}


def _imported_from_other_adapters():
    for file in Path(agent.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            source = node.module if isinstance(node, ast.ImportFrom) else ""
            if source.startswith("tasktrail.adapters.") and not source.startswith(agent.__name__):
                yield from (alias.name for alias in node.names)


def test_the_agent_imports_only_public_names_from_the_client_and_the_worker():
    assert set(_imported_from_other_adapters()) - USED_AS_BY_USERS == set(NOT_PUBLIC)
