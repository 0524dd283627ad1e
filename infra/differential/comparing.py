"""Running seeds in all three ways, and saying where they differ."""

import asyncio
from dataclasses import dataclass, field
from itertools import pairwise

from infra.differential import durable, plain, programs
from infra.differential.durable import Difference, Runner
from infra.differential.handler import World

_AT_ONCE = 16


@dataclass
class Totals:
    programs: int = 0
    moves: int = 0
    entries: dict[str, int] = field(default_factory=lambda: {"straight": 0, "cold": 0})
    differences: dict[int, str] = field(default_factory=dict)


def _require_same_entries(world: World) -> None:
    """Each entry sees what the one before it saw, as far as both have come."""
    for earlier, later in pairwise(sorted(world.entries, key=len)):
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
            result, world = await runner.run(seed, program, script)
            totals.entries[way] += len(world.entries)
            if result != script.result:
                raise Difference(f"the result is {result}, and should be {script.result}")
            if world.effects != script.effects:
                raise Difference(f"the effects are {world.effects}, and should be {script.effects}")
            _require_same_entries(world)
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
