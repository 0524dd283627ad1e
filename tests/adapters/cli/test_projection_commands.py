import pytest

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
