"""Overwriting what deleted rows have left in a SQLite file. This is run as a script.

`secure_delete` overwrites a row when it is deleted. But when SQLite moves rows between pages, it
leaves their old bytes in the unused middle of the first page, and it has no command to clear those
short of a VACUUM, which stops all writing for as long as it takes to copy the file.

So this script zeroes the unused middle of each page itself, a few pages at a time. It holds the
write lock while it does, and only once the write-ahead log is fully in the file, so nobody else can
write a page meanwhile. SQLite never reads those bytes, so a crash in between does no harm. See
https://www.sqlite.org/fileformat.html#b_tree_pages.

It is a process of its own because closing a file drops all of a process's locks on it.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count

SCRUBBABLE = 1
"""The `user_version` of a file whose free pages have always been overwritten."""

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By the first byte of a page of a table or an index."""
_MOST_PAGES = 2 << 24
"""Any other page begins with a page's number, whose first byte is below 2 up to here."""
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_PAGES_AT_ONCE = 1_000
_PAUSE_S = 0.05


def scrub(path: str) -> None:
    def connect() -> closing[sqlite3.Connection]:
        connection = sqlite3.connect(path, timeout=3600, isolation_level=None)
        for pragma in ("secure_delete = ON", "fullfsync = ON"):
            connection.execute(f"PRAGMA {pragma}")
        return closing(connection)

    with open(path, "r+b", buffering=0) as file, connect() as locker, connect() as other:
        is_known = _pragma(locker, "user_version") == SCRUBBABLE
        if is_known and not _pragma(locker, "auto_vacuum") and _has_few_pages(locker):
            with connect() as reader:
                _zero_unused(file.fileno(), locker, other, _WrittenPages(path, reader))
        else:
            locker.execute("VACUUM")
            locker.execute(f"PRAGMA user_version = {SCRUBBABLE}")
        # This checkpoint holds up writers while it waits for readers, so each try is short.
        other.execute("PRAGMA busy_timeout = 20")
        while (
            not _is_all_in_file(other)
            or other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        ):
            _pause()


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _has_few_pages(connection: sqlite3.Connection) -> bool:
    # Half, so that the file cannot grow past the limit while it is scrubbed.
    return _pragma(connection, "page_count") < _MOST_PAGES // 2


def _pause() -> None:
    if os.getppid() != _PARENT:
        sys.exit("the server has ended")
    time.sleep(_PAUSE_S)


def _is_all_in_file(connection: sqlite3.Connection, after_s: float = 0) -> bool:
    time.sleep(after_s)  # For readers that began before the last commit.
    is_busy, frames, copied = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    return not is_busy and bool(frames == copied)


class _WrittenPages:
    """Finds the pages that others write, in the write-ahead log.

    An open read keeps SQLite from starting that log afresh before it has been looked at.
    """

    def __init__(self, path: str, reader: sqlite3.Connection) -> None:
        self._path = f"{os.path.realpath(path)}-wal"
        self._reader = reader
        self._size = _pragma(reader, "page_size")
        self.starts: set[int] = set()
        """Their offsets in the database's file."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Needs the write lock. The read is closed during the block, so a checkpoint can end."""
        with open(self._path, "rb", buffering=0) as log:
            salt = os.pread(log.fileno(), 8, 16)
            for frame in count(_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES + self._size):
                header = os.pread(log.fileno(), _FRAME_HEADER_BYTES, frame)
                if len(header) < _FRAME_HEADER_BYTES or header[8:16] != salt:
                    break
                if (number := int.from_bytes(header[:4])) > 1:
                    self.starts.add((number - 1) * self._size)
        self._reader.rollback()
        yield
        self._reader.execute("BEGIN")
        self._reader.execute("SELECT count(*) FROM sqlite_master").fetchall()


@contextmanager
def _file_to_ourselves(
    locker: sqlite3.Connection, other: sqlite3.Connection, written: _WrittenPages
) -> Iterator[None]:
    while True:
        # Move the open read on, and do most of the copying before anyone has to wait for it.
        locker.execute("BEGIN IMMEDIATE")
        with written.noted():
            pass
        locker.execute("ROLLBACK")
        _is_all_in_file(other)

        locker.execute("BEGIN IMMEDIATE")
        with written.noted():
            is_ours = _is_all_in_file(other) or _is_all_in_file(other, after_s=0.01)
        if is_ours:
            break
        locker.execute("ROLLBACK")
        _pause()
    yield
    # A commit makes every other connection drop its cached pages, which still have the old bytes.
    locker.execute(f"PRAGMA user_version = {SCRUBBABLE}")
    locker.execute("COMMIT")


def _zero_unused(
    file: int, locker: sqlite3.Connection, other: sqlite3.Connection, written: _WrittenPages
) -> None:
    size = _pragma(locker, "page_size")
    with _file_to_ourselves(locker, other, written):
        end = os.fstat(file).st_size
        written.starts.clear()
    # The first page holds only the schema.
    dirty = [start for start in range(size, end, size) if _leftovers(file, start, size)]
    for first in range(0, len(dirty), _PAGES_AT_ONCE):
        with _file_to_ourselves(locker, other, written):
            # When SQLite balances pages it may swap their numbers, and the leftovers move along.
            for start in written.starts.union(dirty[first : first + _PAGES_AT_ONCE]):
                if unused := _leftovers(file, start, size):
                    os.pwrite(file, bytes(len(unused)), start + unused.start)
            written.starts.clear()
        os.fsync(file)
        _pause()


def _leftovers(file: int, start: int, size: int) -> range | None:
    """The unused middle of the page that begins at this offset, unless it is all zeros."""
    page = os.pread(file, size, start)
    if len(page) < size or page[0] not in _HEADER_BYTES:
        return None
    cells, content = struct.unpack_from(">HH", page, 3)
    unused = range(_HEADER_BYTES[page[0]] + 2 * cells, min(content or 65536, size))
    return unused if page.count(0, unused.start, unused.stop) < len(unused) else None


_PARENT = os.getppid()

if __name__ == "__main__":
    for argument in sys.argv[1:]:
        scrub(argument)
