import json

import pytest

BODY = '{\n"handler": "echo",\n"key": "k",\n"input": {"z": "é", "a": 1}\n}\n'


def test_send_reads_standard_input_and_query_an_argument(cli, history, processes):
    sent = processes.json("send", "job.spawn", "-", *history.on, stdin=BODY)
    found = cli.json("query", "job.get", '{"key": "k"}', *history.on)

    assert found["result"]["job_id"] == sent["result"]["job_id"]
    assert found["position"] >= sent["position"]


@pytest.mark.parametrize(
    "text", [BODY, f"\ufeff{BODY}", BODY.replace("\n", "\r\n"), BODY.replace("\n", "\n\n")]
)
def test_a_file_gives_the_same_command_however_it_was_saved(cli, history, tmp_path, text):
    (tmp_path / "body.json").write_bytes(text.encode())

    cli.run("send", "job.spawn", "@body.json", *history.on)

    job = cli.json("query", "job.get", '{"key": "k"}', *history.on)["result"]
    assert json.dumps(job["input"]) == json.dumps({"z": "é", "a": 1})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (BODY.encode("utf-16"), "body.json is not UTF-8"),
        (b'{"handler": "a",}', "body.json: malformed JSON: trailing comma at line 1"),
        (b'{"handler": "a", "handler": "b"}', "duplicate key"),
        (b'["echo"]', "must be one JSON object"),
        (b'{"handler": "echo", "inptu": 1}', "unknown field 'inptu'"),
    ],
)
def test_a_bad_body_is_refused_by_its_cause_and_adds_nothing(cli, history, tmp_path, data, cause):
    (tmp_path / "body.json").write_bytes(data)
    head = cli.json("audit", "head", *history.on)

    assert cause in cli.run("send", "job.spawn", "@body.json", *history.on, code=1).stderr
    assert cli.json("audit", "head", *history.on) == head


def test_a_value_too_large_for_one_message_goes_both_ways(cli, history, processes, nats, tmp_path):
    value = "x" * 1_500_000
    (tmp_path / "body.json").write_text(json.dumps({"handler": "later", "input": value}))
    processes.serve(history.on[1], nats)

    job_id = cli.json("send", "job.spawn", "@body.json", "--nats", nats.url)["result"]["job_id"]

    for on in (history.on, ("--nats", nats.url)):
        assert cli.json("job", "show", job_id, *on)["input"] == value
        assert "(1,500,002 bytes)" in cli.run("job", "show", job_id, *on).stdout
