"""Writing a file that holds logins or users' data."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from tasktrail.domain.wire.errors import TasktrailError


def write_private(file: str | Path, data: bytes) -> None:
    """Write a file that only its owner can read, even if it replaces one that others could."""
    with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
        os.fchmod(out.fileno(), 0o600)
        out.write(data)


@contextmanager
def new_private_file(file: str) -> Iterator[IO[bytes]]:
    """Open a new file, or `-`. The file appears under its name only once it is complete."""
    if file == "-":
        # An export holds users' text as it is stored, control characters and all.
        if sys.stdout.isatty():
            raise TasktrailError("invalid", "name a file for the export, or send it into a pipe")
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(file)
    if path.exists():
        raise TasktrailError("conflict", f"{file} exists; remove it, or name another file")
    if not path.parent.is_dir():
        raise TasktrailError("invalid", f"the folder {path.parent} does not exist")
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as partial:
        try:
            yield partial
            partial.flush()
            os.fsync(partial.fileno())
            os.replace(partial.name, path)
        finally:
            Path(partial.name).unlink(missing_ok=True)
