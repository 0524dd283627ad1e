"""The names that stored code starts with.

Monty cannot hand a function to its host, so `step` is written in the sandbox's own Python, around
two host calls. The prelude is fed apart from the tool's code, which keeps its line numbers.
"""

import keyword
import unicodedata
from collections.abc import Iterable

PRELUDE_FILE = "<python-input-0>"
CODE_FILE = "<python-input-1>"
"""What monty calls the first and the second text that a session is fed."""

# Values come in as JSON text, which takes a fraction of the memory of monty's own conversion.
# The closure keeps what it needs, because an argument or the code may rebind any global.
_SOURCE = """
def __define(type=type, BaseException=BaseException):
    from json import loads
    absent = []

    def call_tool(name, arguments=None):
        return loads(__call_tool(name, arguments))

    def send_once(key, name, arguments=None):
        return loads(__send_once(key, name, arguments))

    def step(key, function, input=absent):
        recorded, text = __begin_step(key, None if input is absent else input)
        if not recorded:
            output = failure = None
            try:
                output = function() if input is absent else function(loads(text))
            except BaseException as error:
                failure = f"{type(error).__name__}: {error}"
            text = __end_step(output, failure)
        return loads(text)

    return call_tool, send_once, step, loads(__arguments)

call_tool, send_once, step, arguments = __define()
__arguments = None
"""
_TAKEN = frozenset({"call_tool", "send_once", "step", "arguments"})


def source(argument_names: Iterable[str]) -> str:
    """The prelude's code. It expects the arguments as JSON text, in the input `__arguments`."""
    variables = filter(_is_variable, argument_names)
    return _SOURCE + "".join(f"{name} = arguments['{name}']\n" for name in variables)


def _is_variable(name: str) -> bool:
    return (
        name.isidentifier()
        and not keyword.iskeyword(name)
        and name not in _TAKEN
        and not name.startswith("__")
        # Python normalizes names, so an unusual spelling could otherwise replace a reserved name.
        and unicodedata.is_normalized("NFKC", name)
    )
