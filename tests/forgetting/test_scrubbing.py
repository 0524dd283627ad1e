"""The scrubber clears what `secure_delete` leaves, and harms no file that is being written."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from random import Random

import pytest

from tasktrail.adapters.store.forgetting import sqlite_scrubbing
from tests.support.stores import holding


class Notes:
    """A table with random keys, so that SQLite keeps moving its rows between pages."""

    def __init__(self, path, seed):
        self.db, self.rows, self._random = f"sqlite:///{path}", {}, Random(seed)
        self.connection = sqlite3.connect(path, timeout=90)
        for pragma in ("secure_delete = ON", "journal_mode = WAL", "synchronous = OFF"):
            self.connection.execute(f"PRAGMA {pragma}")
        self.connection.execute(f"PRAGMA user_version = {sqlite_scrubbing.SCRUBBABLE}")
        self.connection.execute("CREATE TABLE notes (key INTEGER PRIMARY KEY, text TEXT)")
        self.connection.execute("CREATE INDEX by_text ON notes (text)")

    def add(self, count, names):
        random = self._random
        rows = {
            random.getrandbits(60): f"{random.random()} {random.choice(names)} "
            * random.choice([1, 2, 5, 5, 5, 5, 5, 5, 9, 200])
            for _ in range(count)
        }
        with self.connection:
            self.connection.executemany("INSERT INTO notes VALUES (?, ?)", rows.items())
        self.rows |= rows

    def remove(self, keys):
        with self.connection:
            self.connection.executemany("DELETE FROM notes WHERE key = ?", [[key] for key in keys])
        for key in keys:
            del self.rows[key]

    def churn(self):
        self.remove(self._random.sample(list(self.rows), 20))
        self.add(20, ["yusuf"])


@pytest.mark.parametrize(
    "variant", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 8))]
)
def test_it_clears_leftovers_while_another_connection_writes(tmp_path, variant):
    notes = Notes(path := tmp_path / "notes.db", variant)
    with closing(notes.connection) as connection:
        notes.add(8000, ["zelda", "yusuf", "xavier"])
        notes.remove([key for key, text in notes.rows.items() if "zelda" in text])
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert holding(notes.db, "zelda") == ["notes.db"]

        with subprocess.Popen([sys.executable, "-I", sqlite_scrubbing.__file__, path]) as scrubber:
            try:
                while scrubber.poll() is None:
                    notes.churn()
            finally:
                scrubber.kill()
        assert scrubber.returncode == 0
        assert holding(notes.db, "zelda") == []
        # The writer must not bring the old bytes back from its cache.
        for _ in range(20):
            notes.churn()
        assert holding(notes.db, "zelda") == []

    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert dict(connection.execute("SELECT * FROM notes")) == notes.rows


def test_leftovers_are_found_after_sqlite_has_given_their_page_another_number(
    tmp_path, monkeypatch
):
    notes = Notes(path := tmp_path / "notes.db", 0)
    with closing(notes.connection):
        notes.add(8000, ["zelda", "yusuf"])
        notes.remove([key for key, text in notes.rows.items() if "zelda" in text])
        # The writes come once the scrubber has looked at every page, and has cleared only one.
        writes = iter([lambda: notes.add(3000, ["yusuf"])])
        monkeypatch.setattr(sqlite_scrubbing, "_PAGES_AT_ONCE", 1)
        monkeypatch.setattr(sqlite_scrubbing, "_pause", lambda: next(writes, lambda: None)())
        monkeypatch.setattr("os.fsync", lambda file: None)
        sqlite_scrubbing.scrub(str(path))
        assert holding(notes.db, "zelda") == []
