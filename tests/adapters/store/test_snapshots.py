"""Snapshots share SQLite's one lock for writing with the log's commits."""

from contextlib import closing

from tests.support.bare_writer import BareWriter


def test_a_save_of_snapshots_waits_for_a_commit_that_is_under_way(sqlite_db, monkeypatch):
    with closing(BareWriter(sqlite_db)) as bare:
        store, seen = bare.store, []
        between, insert = store.log.between_appends, store.log.recorder.insert_rows

        def noting(rows):
            seen.append(f"commit, with saves {'let in' if between.is_set() else 'held'}")
            insert(rows)

        monkeypatch.setattr(store.log.recorder, "insert_rows", noting)
        monkeypatch.setattr(between, "wait", lambda _: seen.append("a save asks for its turn"))
        bare.spawn()
        bare.writer.checkpoint(force=True)
        store.snapshots.flush()

        assert seen == ["commit, with saves held", "a save asks for its turn"]
        assert between.is_set() and store.snapshots.position() > 0
