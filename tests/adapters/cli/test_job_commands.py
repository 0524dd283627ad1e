def fields(shown):
    return dict(line.split("  ", 1) for line in shown.stdout.splitlines())


def why_queued(cli, job_id, on):
    return fields(cli.run("job", "show", job_id, *on))["why queued"].strip()


def test_with_no_server_a_job_is_spawned_paused_resumed_and_cancelled(cli, history):
    spawned = cli.run("job", "spawn", "later", "--key", "k", "--input", '{"n": 1}', *history.on)
    job_id = spawned.stdout.strip()
    assert "No worker has ever offered 'later'" in spawned.stderr

    cli.run("job", "pause", job_id, *history.on)
    assert why_queued(cli, job_id, history.on) == "it is paused"
    cli.run("job", "resume", job_id, *history.on)
    assert why_queued(cli, job_id, history.on) == "no worker has ever offered handler 'later'"

    assert cli.run("job", "cancel", job_id, *history.on).stdout == "Jobs cancelled: 1\n"
    job = cli.json("job", "show", job_id, *history.on)
    assert (job["status"], job["key"], job["input"]) == ("cancelled", "k", {"n": 1})


def test_cancelling_too_late_exits_non_zero(cli, history):
    assert "already succeeded" in cli.run("job", "cancel", history.echo, *history.on, code=1).stdout


def test_a_list_is_filtered_and_paged_newest_first(cli, history):
    def listed(*options):
        return [job["job_id"] for job in cli.json("job", "list", *options, *history.on)["items"]]

    everything = listed()
    assert everything[:3] == [history.waiting, history.failed, history.echo]
    assert listed("--status", "FAILED") == [history.failed]
    assert listed("--handler", "family") == [history.family]
    assert listed("--waiting-for", "go") == [history.waiting]
    assert listed("--tag", "customer=acme") == [*listed("--parent", history.family), history.family]

    cursor = cli.run("job", "list", "--limit", 2, *history.on).stderr.split("--cursor ")[1].strip()
    assert listed("--cursor", cursor) == everything[2:]


def test_steps_and_handlers_are_listed(cli, history):
    [_, step] = cli.run("job", "steps", history.echo, *history.on).stdout.splitlines()

    assert step.split()[:4] == ["copy", "1", "completed", "1"]
    assert "Gives [bold]its[/bold] input back." in cli.run("job", "handlers", *history.on).stdout


def test_over_nats_a_signal_lets_a_job_end_and_wait_tells_how(cli, history, processes, nats):
    on = ("--nats", nats.url)
    processes.serve(history.on[1], nats)
    processes.worker("shop:app", nats)

    early = cli.run("job", "wait", history.waiting, "--timeout", 0, *on, code=1)
    assert fields(early)["waiting for"].startswith("signal go")
    assert "has not ended within 0 s" in early.stderr
    unknown = cli.run("job", "spawn", "ecoh", *on).stdout.strip()
    early = cli.run("job", "wait", unknown, "--timeout", 0, *on, code=1)
    assert fields(early)["why queued"] == "no worker has ever offered handler 'ecoh'"
    cli.run("job", "signal", history.waiting, "go", '{"ok": true}', *on)

    assert cli.json("job", "wait", history.waiting, *on)["output"] == {"ok": True}
    assert "Traceback" in cli.run("job", "wait", history.failed, *on, code=1).stdout


def test_a_server_says_why_a_job_is_queued(cli, history, processes, nats):
    on = ("--nats", nats.url)
    processes.serve(history.on[1], nats)
    job_id = cli.run("job", "spawn", "echo", *on).stdout.strip()
    assert why_queued(cli, job_id, on) == "no worker offers handler 'echo' now"

    cli.run("job", "spawn", "stuck_once", "--priority", 1, *on)
    processes.worker("shop:app", nats, "--concurrency", 1).wait_for_output("stuck\n")

    why = cli.json("job", "show", job_id, *on)["why_queued"]
    assert why == "every worker that offers its handler is busy"
