"""Jobs with several open waits, and jobs that a deploy has left behind."""

import shlex
from contextlib import closing

import pytest

from infra.servers import free_port
from tasktrail import connect_blocking, drafts
from tests.adapters.cli.conftest import HOSTILE
from tests.adapters.hosting.test_failover import metrics
from tests.support.bare_writer import BareWriter
from tests.support.manual_worker import claim_one, started


@pytest.fixture
def writer(sqlite_db):
    with closing(BareWriter(sqlite_db)) as bare:
        yield bare


def rows(shown, label):
    pairs = (line.split("  ", 1) for line in shown.stdout.splitlines())
    return [text.strip() for name, text in pairs if name == label]


def test_every_wait_is_shown_with_its_key_and_is_answered_by_it(cli, writer):
    on, other = ("--db", writer.db), writer.spawn(handler="nobody")
    started(writer)("continue")
    lease = claim_one(writer.send)
    lease.sleep("nap", 10**9)
    lease.ask("legal", senders=["bob"])
    lease.ask("budget", prompt=HOSTILE)
    lease.join("rest", other)
    lease("release")
    writer.close()

    shown = cli.run("job", "show", lease.job_id, *on)
    nap, legal, budget, rest = rows(shown, "waiting for")
    assert nap.startswith("sleep (key nap) until 20")
    assert legal == "signal go (key legal) from bob"
    assert budget.startswith("signal go (key budget): [red]x[/red]") and "\x1b" not in budget
    assert rest == "all of 1 job (require_success) (key rest)"
    assert (rows(shown, "dependency"), rows(shown, "round")) == ([f"{other} as 0"], ["1"])
    assert "4 waits: signal go" in cli.run("job", "list", "--waiting-for", "sleep", *on).stdout

    answer = ("job", "signal", lease.job_id, "go", "1", "--wait", "budget", *on)
    cli.run(*answer)
    assert "the answer was not delivered" in cli.run(*answer, code=1).stderr
    assert rows(cli.run("job", "show", lease.job_id, *on), "waiting for") == [nap, legal, rest]


def test_steps_show_their_recorded_input_and_which_were_abandoned(cli, writer):
    lease = started(writer)
    lease("record_input", key="pay", input={"cents": 5})
    lease.step("pay", "paid")
    lease.abandon("step", "slow")
    lease("succeed")
    writer.close()

    listed = cli.run("job", "steps", lease.job_id, "--db", writer.db).stdout
    headings, pay, slow = map(str.split, listed.splitlines())
    assert (headings[-2:], pay[-2:]) == (["input", "outcome"], ['{"cents":5}', '"paid"'])
    assert slow[:3] == ["slow", "1", "abandoned"]


def test_stranded_jobs_are_shown_and_counted_and_the_advice_moves_them(
    cli, writer, processes, nats
):
    writer.send("handler.register", name="approval", version="old one")
    job_ids = []
    for _ in range(3):
        job_ids.append(writer.spawn(handler="approval"))
        claim_one(writer.send, "approval", "old one")("wait_for_signal", key="approved", name="go")
    asking = started(writer)
    asking.sleep("nap", 10**9)
    asking.ask("legal", senders=["bob"])
    asking("release")
    writer.close()
    on, port = ("--nats", nats.url), free_port()
    assert cli.json("job", "show", job_ids[0], "--db", writer.db)["stranded"] is None
    processes.serve(writer.db, nats, "--metrics", f"127.0.0.1:{port}")

    def stranded():
        return rows(cli.run("job", "show", job_ids[0], *on), "stranded")

    def counts():
        """The old version's columns from `current` on, and the metric."""
        listed = cli.run("job", "handlers", *on).stdout.splitlines()
        [line] = [line for line in listed if "old one" in line]
        return line.split()[3:], metrics(port)["tasktrail_stranded_jobs", "default"]

    bobs = cli.run("job", "show", asking.job_id, "--principal", "bob", *on)
    assert rows(bobs, "waiting for") == ["signal go (key legal) from bob"]
    assert rows(bobs, "stranded") == rows(bobs, "why queued") == []
    cli.run("job", "cancel", asking.job_id, *on)

    assert stranded() == ["no worker offers version old one of 'approval'; start one"]
    processes.worker("shop:app", nats)
    with connect_blocking(nats.url) as client:
        # Once it has run a job, the server knows what the worker offers.
        echoed = client.jobs.spawn("echo", input=[1]).job_id
        assert client.jobs.result(echoed, returns=tuple[int], timeout=90) == (1,)
    assert counts() == (["0", "3", "3"], 3)
    assert "job move --handler" in cli.run("job", "handlers", *on).stderr

    advice = shlex.split(stranded()[0].partition("or: tasktrail ")[2])
    assert cli.run(*advice, *on).stdout == "Jobs moved: 1\n"
    assert (stranded(), counts()) == ([], (["0", "2", "2"], 2))
    assert (
        "--from" in cli.run("job", "move", "--handler", "approval", "--to", 1, *on, code=1).stderr
    )
    by_version = ("--handler", "approval", "--from", "old one", "--to", 1)
    assert cli.json("job", "move", *by_version, *on) == {"moved_count": 2}
    cli.run("job", "rollback", "approval", "old one", *on)
    assert counts() == (["yes", "0", "0", "0"], 0)


def test_an_approver_is_shown_all_the_arguments_and_how_to_answer(cli, writer):
    on, leases = ("--db", writer.db, "--principal", "bob"), []
    writer.send("tool.register", name="pay")
    for note in (HOSTILE + "." * 1000 + "end", "x" * 20_000):
        writer.send("tree.append", chains=drafts.tool_call("pay", {"note": note}))
        leases.append(claim_one(writer.send, "tool:pay"))
        leases[-1]("await_approval", key="call-approval", approvers=["bob"])
    writer.close()
    small, large = (lease.job_id for lease in leases)

    listed = cli.run("job", "list", "--waiting-for", "approval", *on).stdout
    assert '{"tool":"pay","arguments":{"note":"[red]' in listed and "\x1b" not in listed
    shown = cli.run("job", "show", small, *on)
    assert rows(shown, "details")[0].endswith('end"}}') and "\x1b" not in shown.stdout
    cli.run(*shlex.split(rows(shown, "to approve")[0])[1:], *on)
    assert cli.json("job", "show", small, "--db", writer.db)["status"] == "queued"

    [reading] = rows(cli.run("job", "show", large, *on), "to read them")
    assert cli.json(*shlex.split(reading)[1:], *on) == {"note": "x" * 20_000}
