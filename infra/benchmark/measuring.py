"""What every system's script shares: its arguments, its checks and its one line of output.

The peers' environment imports this too, so it needs only the standard library.
"""

import argparse
import asyncio
import json
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version

WARMUP = 10
"""How many one-step jobs run before the clock starts."""
SIZES = {"w1": 1000, "w2": 200, "w3": 1000, "w4": 1000, "w5": 1000, "w6": 200}
AT_ONCE = 20
"""How many agents take their turns side by side."""
QUESTION, ANSWER = "What is 1 + 10?", "11"
MODEL_VARIABLE = "BENCH_MODEL_URL"


def parser(doc: str | None, workloads: Sequence[str]) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=doc)
    arguments.add_argument("target", help="the URL of a database or a server")
    arguments.add_argument("workload", choices=workloads)
    arguments.add_argument("--size", type=int, help="default: 200 for w2 and w6, otherwise 1000")
    return arguments


def parse(arguments: argparse.ArgumentParser) -> argparse.Namespace:
    args = arguments.parse_args()
    args.size = args.size or SIZES[args.workload]
    return args


def expect(found: object, wanted: object) -> None:
    """Checks a result. An `assert` would not do, as `python -O` drops it and the work inside it."""
    if found != wanted:
        raise RuntimeError(f"wrong result: {found!r:.200}, and not {wanted!r:.200}")


def elapsed(seconds: float) -> dict[str, float]:
    return {"seconds": seconds}


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    """The median, as `seconds`, and the 99th percentile, both by nearest rank."""
    ordered = sorted(seconds)
    p50, p99 = (ordered[math.ceil(len(ordered) * rank / 100) - 1] for rank in (50, 99))
    return {"seconds": p50, "p99_seconds": p99}


def message_text() -> str:
    """500 bytes for w5, random so that no system gains by compressing a repetition."""
    return secrets.token_hex(250)


def last_turns(seconds: Sequence[float]) -> dict[str, float]:
    return percentiles(seconds[-20:])


def warm_up_and_time_alone(
    args: argparse.Namespace, timed: Callable[[int], float]
) -> dict[str, float] | None:
    """Warms up, and then measures w2 or w3. For any other workload it returns None.

    `timed(steps)` runs one job with that many steps, and returns how long it took.
    """
    for _ in range(WARMUP):
        timed(1)
    if args.workload == "w2":
        return percentiles([timed(1) for _ in range(args.size)])
    if args.workload == "w3":
        return elapsed(timed(args.size))
    return None


async def warm_up_and_time_alone_async(
    args: argparse.Namespace, timed: Callable[[int], Awaitable[float]]
) -> dict[str, float] | None:
    """The same, for a script that runs on asyncio."""
    for _ in range(WARMUP):
        await timed(1)
    if args.workload == "w2":
        return percentiles([await timed(1) for _ in range(args.size)])
    if args.workload == "w3":
        return elapsed(await timed(args.size))
    return None


async def take_turns(turn: Callable[[], Awaitable[object]], turns: int) -> float:
    """Runs that many turns of an agent, `AT_ONCE` at a time, and returns how long they took."""

    async def one_after_another(count: int) -> None:
        for _ in range(count):
            expect(await turn(), ANSWER)

    began = time.perf_counter()
    shares = (len(range(first, turns, AT_ONCE)) for first in range(AT_ONCE))
    await asyncio.gather(*map(one_after_another, shares))
    return time.perf_counter() - began


def report(package: str, args: argparse.Namespace, result: dict[str, float]) -> None:
    settings = {name: value for name, value in vars(args).items() if name != "target"}
    line = {"package": package, "version": version(package), "settings": settings, **result}
    print(json.dumps(line), flush=True)
