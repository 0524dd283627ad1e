"""What a start imports decides how long it takes."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tasktrail
from tasktrail.adapters.cli.parts import PARTS
from tasktrail.domain.log.events import event_types

EXTRAS = {"fastembed", "mcp", "numpy", "openai", "pydantic_ai", "pydantic_monty"}
OF_A_SERVER = {"eventsourcing", "psycopg", "sqlalchemy", "tasktrail.adapters.server", "uvicorn"}
OF_A_CLIENT = {"asyncio", "nats", "pydantic", "rich", "tasktrail.commands"}


def imported_by(code):
    program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules))\n{code}"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    return set(printed.splitlines()[-1].split())


def command(*arguments):
    return f"sys.argv[1:] = {arguments}; import tasktrail.__main__"


@pytest.mark.parametrize("code", ["import tasktrail", command("--help"), command("--version")])
def test_the_package_and_the_help_import_next_to_nothing(code):
    imported = imported_by(code)
    assert "tasktrail" in imported and not imported & (EXTRAS | OF_A_SERVER | OF_A_CLIENT)


def test_a_client_imports_no_extra_and_no_server():
    loading = "[part.command for name, part in PARTS.items() if name != 'outbox']"
    imported = imported_by(
        f"from tasktrail import *\nfrom tasktrail.adapters.cli.parts import PARTS\n{loading}"
    )
    assert imported >= OF_A_CLIENT and not imported & (EXTRAS | OF_A_SERVER)


def test_a_server_imports_no_extra():
    imported = imported_by("import tasktrail.adapters.server.server")
    assert "tasktrail.projections.search.index" in imported and not imported & EXTRAS


def test_a_follower_of_the_log_knows_every_event():
    code = "import tasktrail.eventlog, tasktrail.domain.log.events as e; print(*e.event_types())"
    known = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {
        name for name, kind in event_types().items() if kind.__module__.startswith("tasktrail.")
    }
    assert set(known) == ours


def test_type_checkers_see_the_names_that_programs_get():
    nodes = ast.walk(ast.parse(Path(tasktrail.__file__).read_text()))
    typed = {
        name.name: node.module.removeprefix("tasktrail.")
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tasktrail.")
        for name in node.names
    }
    assert typed == tasktrail._MODULES
    assert set(typed) == set(tasktrail.__all__) <= set(dir(tasktrail))
    assert not hasattr(tasktrail, "Ap")


def test_the_help_sums_up_each_command_in_its_own_words():
    for part in PARTS.values():
        assert part.command.help.startswith(part.summary) if part.summary else part.command.hidden
