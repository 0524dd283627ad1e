"""The feed, signed heads and service discovery."""

import asyncio
import json
import shutil

import nats as nats_py
from nats.micro.service import ServiceInfo, ServicePing, ServiceStats

from infra.chaos.checks import whole_log
from infra.servers import Nats
from tasktrail import connect
from tasktrail.adapters.nats.feed import feed
from tests.support.expecting import eventually, spawned
from tests.support.nats_wire import wire_to

STREAM = "TASKTRAIL_default"


async def fed(url):
    async with await nats_py.connect(url) as client:
        streams = client.jetstream()
        last = (await streams.stream_info(STREAM)).state.last_seq
        return [json.loads((await streams.get_msg(STREAM, n + 1)).data) for n in range(last)]


async def test_the_feed_is_the_log_after_any_outage(sqlite_db, tmp_path, caplog):
    async def caught_up(wire):
        await wire.ask("command.job.spawn", handler="h", input="x" * 200_000)
        await eventually(lambda: wire.server.counters.fed == wire.server.position)
        log = await whole_log(client)
        assert len(log) > 300 and await fed(nats.url) == log

    with Nats(jetstream=True) as nats:
        async with connect(nats.url) as client:
            async with wire_to(sqlite_db, nats.url) as wire:
                await asyncio.gather(*(spawned(client, "early") for _ in range(300)))
                rivals = [asyncio.create_task(feed(1, wire.server, wire.link)) for _ in range(2)]
                await caught_up(wire)
                rivals.pop().cancel()
                nats.stop()
                shutil.rmtree(nats.folder / "jetstream")
                nats.start()
                await spawned(client, "after the stream was lost")
                await caught_up(wire)
                rivals.pop().cancel()
            async with wire_to(f"sqlite:///{tmp_path}/other.db", nats.url) as wire:
                before = await fed(nats.url)
                feeding = asyncio.create_task(feed(1, wire.server, wire.link))
                await eventually(lambda: "holds another history" in caplog.text)
                feeding.cancel()
                assert await fed(nats.url) == before


async def test_the_server_is_found_by_nats_service_discovery(sqlite_db, nats):
    async with wire_to(sqlite_db, nats.url) as wire:

        async def ask(subject):
            return json.loads((await wire.client.request(f"$SRV.{subject}", timeout=90)).data)

        await wire.raw("query.job.get", b'{"job_id": "none"}')
        ping = ServicePing.from_dict(await ask("PING"))
        assert (ping.name, ping.metadata) == ("tasktrail", {"namespace": "default"})
        info = ServiceInfo.from_dict(await ask("INFO.tasktrail"))
        assert info.endpoints[0].subject == "tasktrail.default.*.>"
        [stats] = ServiceStats.from_dict(await ask(f"STATS.tasktrail.{ping.id}")).endpoints
        assert (stats.num_requests, stats.num_errors) == (1, 1)


async def test_a_server_signs_its_head_to_a_file_and_on_nats(processes, sqlite_db, nats, tmp_path):
    processes.run("audit", "keygen", "key")
    (tmp_path / "heads").write_bytes(b" ")  # A last line without its line feed.
    async with await nats_py.connect(nats.url) as listener, connect(nats.url) as client:
        heads = await listener.subscribe("tasktrail-heads.default")
        await listener.flush()
        server = processes.serve(sqlite_db, nats, "--signing-key", "key", "--heads", "heads")
        lines = [(await heads.next_msg(90)).data]
        await spawned(client, "h")
        server.terminate()
        lines.append((await heads.next_msg(90)).data)
        assert server.wait() == 0 and (tmp_path / "heads").read_bytes().splitlines()[1:] == lines
    check = ("audit", "verify", "--db", sqlite_db, "--heads", "heads", "--public-key", "key.pub")
    assert processes.json(*check)["ok"]
