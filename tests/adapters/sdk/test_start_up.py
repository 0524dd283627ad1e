import subprocess
import sys

import pytest

SLOW_TO_IMPORT = {"fastembed", "mcp", "openai", "psycopg", "pydantic_monty", "sqlalchemy"}


@pytest.mark.parametrize("module", ["tasktrail", "tasktrail.adapters.cli.main"])
def test_no_extra_and_no_database_driver_is_loaded_at_start_up(module):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in loaded
    assert SLOW_TO_IMPORT.isdisjoint(loaded)
