import pytest

from infra.release.stored_logs import stored_logs
from tasktrail.adapters.store.database import Store
from tests.support.database import on_projections, projection_tables


@pytest.mark.parametrize("way", ["no server", "beside a server", "over NATS"])
def test_verify_finds_a_changed_row_and_rebuild_mends_it(cli, history, processes, nats, way):
    on = ("--nats", nats.url) if way == "over NATS" else history.on
    db = history.on[1]
    if way != "no server":
        processes.serve(db, nats)
    assert cli.run("projections", "verify", *on).stdout == "Every row follows from the log.\n"
    table = projection_tables(db, "jobs")[0]
    on_projections(db, f"UPDATE {table} SET status = 'queued' WHERE status = 'failed'")

    finding = cli.run("projections", "verify", *on, code=1).stdout
    assert "changed" in finding and "status" in finding and "Rows that differ: 1." in finding

    position = cli.json("projections", "rebuild", "jobs", *on)["position"]
    assert cli.json("projections", "verify", *on)["ok"]
    assert cli.json("audit", "verify", *on)["events"] == position
    statuses = cli.json("projections", "status", *on)["items"]
    assert {(one["position"], one["lag"]) for one in statuses} == {(position, 0)}


def test_status_exits_non_zero_when_a_table_is_gone(cli, history, sqlite_db):
    cli.run("projections", "rebuild", *history.on)
    on_projections(sqlite_db, f"DROP TABLE {projection_tables(sqlite_db, 'steps')[0]}")

    assert "rebuild it" in cli.run("projections", "status", *history.on, code=1).stdout

    cli.run("projections", "rebuild", *history.on)
    assert "rebuild it" not in cli.run("projections", "status", *history.on).stdout


def test_reading_a_store_of_format_1_leaves_it_fit_for_its_own_release(cli, db, tmp_path):
    log = stored_logs()[0]
    db = log.restore_sqlite(tmp_path) if db.startswith("sqlite") else log.restore_postgres(db)

    def versions():
        with Store(db) as store, store.generations.transactions.reading() as connection:
            rows = store.generations.rows(connection)
            return store.format_version(), {row.name: row.version for row in rows}

    before = versions()
    daily = log.notes()["ids"]["daily"]
    assert cli.json("task", "show", daily, "--db", db)["key"] == "daily"
    verified = cli.run("projections", "verify", "--db", db)
    assert "Every row follows" in verified.stdout and "tasks" in verified.stderr
    # A projection that is new gets tables, which the older release takes for someone's own.
    assert versions() == (1, before[1] | {"threads": 1}) and before[0] == 1

    cli.run("task", "pause", daily, "--db", db)
    assert cli.json("task", "show", daily, "--db", db)["paused"]
    assert versions()[0] == 2 and versions()[1]["tasks"] > before[1]["tasks"]
