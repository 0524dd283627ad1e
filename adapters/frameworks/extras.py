"""Saying which extra an adapter needs."""

from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        message = f"this adapter needs the package {module}; install tasktrail[{extra}]"
        raise ModuleNotFoundError(message, name=module)
