"""Runs each seed's program in all three ways, and reports where they differ."""

import asyncio
from dataclasses import dataclass, field
from itertools import pairwise

from infra.differential import durable, plain, programs
from infra.differential.durable import Difference, Runner
from infra.differential.handler import Trace

_AT_ONCE = 16


@dataclass
class Totals:
    programs: int = 0
    moves: int = 0
    entries: dict[str, int] = field(default_factory=lambda: {"straight": 0, "cold": 0})
    differences: dict[int, str] = field(default_factory=dict)


def _require_same_entries(trace: Trace) -> None:
    """Each entry of the handler must see the same outcomes in the same order, as far as it gets."""
    for earlier, later in pairwise(sorted(trace.entries, key=len)):
        if earlier != later[: len(earlier)]:
            raise Difference(f"one entry saw {earlier}, and another {later}")


async def _compare(seed: int, runners: list[Runner], totals: Totals) -> None:
    program = programs.generate(seed)
    script = await plain.write_script(program, seed)
    totals.programs += 1
    totals.moves += len(script.moves)
    for runner in runners:
        way = "cold" if runner.cold else "straight"
        try:
            result, trace = await runner.run(seed, program, script)
            totals.entries[way] += len(trace.entries)
            if result != script.result:
                raise Difference(f"the result is {result}, and should be {script.result}")
            if trace.effects != script.effects:
                raise Difference(f"the effects are {trace.effects}, and should be {script.effects}")
            _require_same_entries(trace)
        except Difference as difference:
            totals.differences[seed] = f"{way}: {difference}"


async def compare(seeds: range) -> Totals:
    totals, waiting = Totals(), iter(seeds)

    async def work(runners: list[Runner]) -> None:
        for seed in waiting:
            await _compare(seed, runners, totals)

    async with durable.runners() as runners:
        await asyncio.gather(*(work(runners) for _ in range(_AT_ONCE)))
    return totals
