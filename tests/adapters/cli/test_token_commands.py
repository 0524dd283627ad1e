import re

import httpx2

from infra.servers import free_port


def whoami(port, token):
    url = f"http://127.0.0.1:{port}/v1/default/query/access.whoami"
    return httpx2.post(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False)


def test_a_token_works_until_it_is_revoked_and_its_secret_is_kept_nowhere(
    cli, processes, sqlite_db, nats, tmp_path
):
    port, on = free_port(), ("--nats", nats.url)
    server = processes.serve(sqlite_db, nats, "--http", port, "--log-format", "json")
    server.wait_for_output(f"The console is at http://127.0.0.1:{port}/")
    assert "token=" not in server.output

    secret = cli.run("token", "create", "reports", "--for", "alice", *on).stdout.strip()
    assert whoami(port, secret).json()["result"]["principal"] == "alice"
    refusal = cli.run("token", "create", "n", "--for", "local", "--principal", "alice", *on, code=1)
    assert "admin role" in refusal.stderr
    [token_id] = re.findall(r"(\S+) +alice +reports", cli.run("token", "list", *on).stdout)
    assert not [file for file in tmp_path.glob("trail.db*") if secret.encode() in file.read_bytes()]
    cli.run("token", "revoke", token_id, *on)
    assert whoami(port, secret).status_code == 401


def test_a_taken_port_is_named_and_a_stop_ends_open_streams_quietly(
    processes, sqlite_db, nats, tmp_path
):
    server = processes.serve(sqlite_db, nats, "--http", 0).wait_for_output("token=")
    port, secret = re.search(r":(\d+)/#/default/\?token=(\S+)", server.output).groups()
    second = ("serve", "--db", "sqlite:///other.db", "--nats", nats.url, "--http", port)
    assert f"cannot listen on 127.0.0.1:{port}" in processes.run(*second, code=1).stderr
    assert not (tmp_path / "other.db").exists()

    url, headers = (
        f"http://127.0.0.1:{port}/v1/default/events",
        {"Authorization": f"Bearer {secret}"},
    )
    with httpx2.stream("GET", url, headers=headers, timeout=90, trust_env=False) as response:
        server.terminate()
        assert '"code":"unavailable"' in response.read().decode()
    assert server.wait() == 0 and "Traceback" not in server.output
