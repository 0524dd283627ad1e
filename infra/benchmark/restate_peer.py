"""Restate, workloads w1-w4: its production server, a Python service under Granian, and a client.

Give it a folder on the disk that is to hold Restate's log, which has its default durability. The
server asks the internet for updates even when telemetry is off. So all of this runs in a network
namespace that has only the loopback interface.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import restate
import uvloop

from infra.benchmark import measuring

_ISOLATED = "BENCH_ISOLATED"
_START_S = 60
_SETTLE_S = 2
"""The server goes on setting itself up for a moment after its first answer."""

service = restate.Service("Bench")


async def noop(number: int) -> int:
    return number


@service.handler()
async def chain(ctx: restate.Context, steps: int) -> int:
    done = 0
    for number in range(steps):
        done += await ctx.run_typed(f"s{number}", noop, number=number) == number
    return done


@service.handler()
async def fan_out(ctx: restate.Context, size: int) -> int:
    children = [ctx.service_call(chain, 0) for _ in range(size)]
    return sum([await child == 0 for child in children])


app = restate.app([service])


async def _post_until_taken(http: aiohttp.ClientSession, url: str, body: object) -> None:
    async with asyncio.timeout(_START_S):
        while True:
            with suppress(aiohttp.ClientError):
                async with http.post(url, json=body, raise_for_status=True):
                    return
            await asyncio.sleep(0.2)


async def measure(args: argparse.Namespace, places: dict[str, str]) -> dict[str, float]:
    ingress = f"http://{places['ingress']}/Bench"
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=args.connections)
    ) as http:

        async def timed(size: int, handler: str = "chain") -> float:
            began = time.perf_counter()
            async with http.post(f"{ingress}/{handler}", json=size) as reply:
                measuring.expect(await reply.json(), size)
            return time.perf_counter() - began

        deployment = {"uri": f"http://{places['service']}"}
        await _post_until_taken(http, f"http://{places['admin']}/deployments", deployment)
        await _post_until_taken(http, f"{ingress}/chain", 1)
        await asyncio.sleep(_SETTLE_S)
        for _ in range(9 * measuring.WARMUP):
            await timed(1)
        if alone := await measuring.warm_up_and_time_alone_async(args, timed):
            return alone
        if args.workload == "w4":
            return measuring.elapsed(await timed(args.size, "fan_out"))
        began = time.perf_counter()
        await asyncio.gather(*(timed(3) for _ in range(args.size)))
        return measuring.elapsed(time.perf_counter() - began)


def _configuration(folder: str, partitions: int, places: dict[str, str]) -> str:
    return f"""
        disable-telemetry = true
        log-filter = "off"
        base-dir = "{folder}/data"
        default-num-partitions = {partitions}
        listen-mode = "tcp"
        bind-address = "{places["node"]}"
        advertised-address = "http://{places["node"]}"
        admin.bind-address = "{places["admin"]}"
        ingress.bind-address = "{places["ingress"]}"
    """


def _isolate() -> None:
    """Run this script again in a new network namespace, unless it is in one."""
    if _ISOLATED not in os.environ:
        loopback_up = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        command = ["unshare", "--map-root-user", "--net", *loopback_up, *sys.orig_argv]
        variables = {_ISOLATED: "1", "PATH": f"{os.environ['PATH']}:/usr/sbin"}
        os.execvpe("unshare", command, os.environ | variables)


def main() -> None:
    parser = measuring.parser(__doc__, ["w1", "w2", "w3", "w4"])
    parser.add_argument("--partitions", type=int, default=1)
    parser.add_argument("--workers", type=int, default=1, help="the service's processes")
    parser.add_argument("--connections", type=int, default=200)
    args = measuring.parse(parser)
    _isolate()
    # Every port is free in a new namespace.
    parts = ("node", "admin", "ingress", "service")
    places = {part: f"127.0.0.1:{port}" for port, part in enumerate(parts, 9001)}
    [server] = Path(sys.prefix).glob("restate/node_modules/@restatedev/*-*-*-*/bin/restate-server")
    granian = f"--interface asginl --http 2 --loop uvloop --workers {args.workers} --port 9004"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=args.target))
        settings = Path(folder, "restate.toml")
        settings.write_text(_configuration(folder, args.partitions, places))
        for command in (
            [str(server), "-c", str(settings)],
            [sys.executable, "-m", "granian", *granian.split(), "infra.benchmark.restate_peer:app"],
        ):
            variables = {"PATH": os.environ["PATH"], "DO_NOT_TRACK": "1"}
            process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
            stack.callback(stack.enter_context(process).terminate)
        measuring.report("restate-sdk", args, uvloop.run(measure(args, places)))


if __name__ == "__main__":
    main()
