def test_a_spawn_is_delayed_or_debounced(cli, history):
    def spawn(*options):
        return cli.json("job", "spawn", "echo", *options, *history.on)["job_id"]

    timed = spawn("--start-at", "2099-01-01T09:00:00+02:00")
    assert "delay until 2099-01-01T07:00:00Z" in cli.run("job", "show", timed, *history.on).stdout
    debounce = ("--debounce-key", "doc", "--delay", 3600, "--max-delay", 7200)
    assert spawn(*debounce, "--input", 1) == (job_id := spawn(*debounce, "--input", 2))
    assert cli.json("job", "show", job_id, *history.on)["input"] == 2


def test_jobs_are_steered_by_filters(cli, history):
    def job(*arguments, code=0):
        return cli.run("job", *arguments, *history.on, code=code)

    queued = [job("spawn", "echo", "--tag", "a=b").stdout.strip() for _ in range(2)]
    planned = job("cancel", "--status", "queued", "--tag", "a=b", "--dry-run")
    assert sorted(planned.stdout.split()) == sorted(queued)
    assert "Jobs that would be cancelled: 2" in planned.stderr
    assert job("pause", "--everything").stdout == "Jobs paused: 3\n"
    assert job("cancel", "--tag", "a=b").stdout == "Jobs cancelled: 2\n"
    assert cli.json("job", "resume", "--everything", *history.on)["changed"] == [history.waiting]

    refusal = job("retry", "--status", "FAILED", "--from-step", "x", code=1)
    assert "Jobs refused: 1" in refusal.stdout and "has no step 'x'" in refusal.stderr


def test_a_missing_or_empty_argument_selects_no_job(cli, history):
    for arguments, saying in {
        (): "give a JOB_ID",
        ("",): "job_id",
        ("--roots",): "no filter is given",
        ("--handler", ""): "handler",
        ("--status", ""): "status must be one of",
        (history.waiting, "--dry-run"): "cannot go with a JOB_ID",
    }.items():
        assert saying in cli.run("job", "cancel", *arguments, *history.on, code=1).stderr
    assert cli.json("job", "show", history.waiting, *history.on)["status"] == "suspended"
