"""Whether stored code is Python. It is parsed, and never run."""

import ast
import sys
import warnings

from tasktrail.domain.wire.errors import TasktrailError, shorten


def find_error(code: str, where: str) -> TasktrailError | None:
    """Return the code's syntax error, if any. Parsing can be slow, so the writer must not do it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except SyntaxError as error:
        line = f"line {error.lineno}: " if error.lineno else ""
        cause = line + shorten(error.msg, 400)
    except ValueError as error:
        cause = str(error)
    except (MemoryError, RecursionError):
        cause = "it is nested too deeply"
    else:
        return None
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return TasktrailError("invalid", f"{where} is not valid {python}: {cause}", where, "syntax")
