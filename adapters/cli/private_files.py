"""Writing a file that holds logins or users' data."""

import os
from pathlib import Path


def write_private(file: str | Path, data: bytes) -> None:
    """Write a file that only its owner can read, even if it replaces one that others could."""
    with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as out:
        os.fchmod(out.fileno(), 0o600)
        out.write(data)
