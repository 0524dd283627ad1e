"""`tasktrail nats-config`: writing a NATS configuration that authenticates each principal."""

import re
import secrets
from pathlib import Path
from typing import Annotated

import typer

from tasktrail.adapters.cli import output
from tasktrail.adapters.cli.input import parsing
from tasktrail.adapters.cli.private_files import write_private
from tasktrail.adapters.nats import permissions, subjects
from tasktrail.domain.wire.errors import TasktrailError

_PASSWORD = re.compile(r"[A-Za-z0-9._-]+")


def nats_config(
    output_file: Annotated[
        Path, typer.Option("--output", metavar="FILE", help="For nats-server -c, or to include.")
    ],
    credentials: Annotated[
        Path, typer.Option(metavar="FILE", help="Gets the logins. Those in it are kept.")
    ],
    principal: Annotated[list[str], typer.Option(metavar="NAME", help="Repeatable.")],
    auditor: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One who may also read the feed.")
    ] = None,
    eraser: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One who erases, and reads no feed.")
    ] = None,
    namespace: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeatable. [default: default]")
    ] = None,
) -> None:
    """Write a NATS configuration in which each user can be only itself."""
    names, namespaces = [*principal, *(auditor or ()), *(eraser or ())], namespace or ["default"]
    for name in names:
        for one in namespaces:
            parsing.check_identity(one, name)
    if subjects.SERVER in names:
        raise TasktrailError("invalid", f"{subjects.SERVER} is the servers' own name", "principal")
    if output_file.resolve() == credentials.resolve():
        raise TasktrailError("invalid", "--output and --credentials must be two files", "output")
    kept = _logins(credentials) if credentials.exists() else {}
    # A password begins with a letter, and has no character that is special in a URL or a shell.
    passwords = {n: kept.get(n) or f"p{secrets.token_hex(24)}" for n in (subjects.SERVER, *names)}
    holders: dict[str, str] = {}
    for name in passwords:
        variable = f"LOGIN_{name.upper().replace('-', '_')}"
        if (other := holders.setdefault(variable, name)) != name:
            message = f"{other} and {name} would share the variable {variable}; rename one"
            raise TasktrailError("invalid", message, "principal")
    lines = (f"{variable}={name}:{passwords[name]}\n" for variable, name in holders.items())
    write_private(credentials, "".join(lines).encode())
    configuration = permissions.authorization(passwords, auditor or (), namespaces)
    write_private(output_file, configuration.encode())
    output.print_line(
        f"Wrote {output_file}. Each line of {credentials} goes in a URL: nats://LOGIN@HOST"
    )
    for name in eraser or ():
        output.print_line(f"An admin gives the role with `tasktrail access grant {name} eraser`.")


def _logins(file: Path) -> dict[str, str]:
    logins = {}
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise parsing.not_utf8(str(file)) from None
    for number, line in enumerate(map(str.strip, lines), 1):
        name, _, password = line.partition("=")[2].strip(" '\"").partition(":")
        if line.startswith("#") or not line:
            continue
        if not _PASSWORD.fullmatch(password):
            message = (
                f"line {number} of {file} is not NAME=name:password, "
                "with only letters, digits and ._- in the password"
            )
            raise TasktrailError("invalid", message)
        logins[name] = password
    return logins
