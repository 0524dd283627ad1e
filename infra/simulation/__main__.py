"""Drive the real writer with seeded random commands and faults, and check what must hold."""

import argparse
import gc
import hashlib
import sys
import time
import traceback
from collections import Counter
from itertools import count, islice

from infra.simulation.mixes.forgetting import forgets
from infra.simulation.mixes.themes import THEMES
from infra.simulation.seeds import PROJECT_EVERY, simulations
from infra.simulation.simulation import TURNS


def _arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m infra.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--turns", type=int, default=TURNS, help="in a seed; each has 1 to 6 commands"
    )
    parser.add_argument(
        "--project-every",
        type=int,
        default=PROJECT_EVERY,
        metavar="N",
        help="check the SQL projections too on each seed that is a multiple of N",
    )
    parser.add_argument("--forgetting", action="store_true", help="only the seeds that forget")
    return parser.parse_args(argv)


def main(argv: list[str]) -> int:
    args = _arguments(argv)
    wanted = (
        n for n in count(args.first) if not args.forgetting or forgets(THEMES[n % len(THEMES)])
    )
    seeds = list(islice(wanted, args.seeds))
    faults: Counter[str] = Counter()
    digest, events, forgotten, failed = hashlib.sha256(), 0, 0, []
    for seed, simulation in simulations(seeds, args.project_every, args.turns):
        try:
            simulation.run()
        except Exception:
            failed.append(seed)
            print(f"seed {seed} failed:\n{traceback.format_exc()}", file=sys.stderr)
        faults += simulation.faults.counts
        forgotten += len(simulation.history.forgotten)
        events += len(simulation.history.events)
        digest.update(b"".join(event.state for event in simulation.history.events))
    for kind, times in sorted(faults.items()):
        print(f"{times:>12,}  {kind}")
    projected = sum(seed % args.project_every == 0 for seed in seeds)
    print(
        f"{len(seeds):,} seeds, {projected:,} with projections, {time.process_time():.0f} s of CPU"
    )
    print(f"{events:,} events, {forgotten:,} forgotten, digest {digest.hexdigest()[:16]}")
    print(f"failed: {', '.join(map(str, failed)) or 'none'}")
    return 1 if failed else 0


if __name__ == "__main__":
    gc.freeze()
    sys.exit(main(sys.argv[1:]))
