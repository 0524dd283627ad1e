"""Compares a range of seeds: `python -m infra.differential --seeds 10000`."""

import argparse
import sys

import uvloop

from infra.differential.comparing import compare


def main() -> None:
    parser = argparse.ArgumentParser("python -m infra.differential")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=100, help="how many programs to run")
    options = parser.parse_args()
    totals = uvloop.run(compare(range(options.first, options.first + options.seeds)))
    for seed, difference in sorted(totals.differences.items()):
        print(f"seed {seed}, {difference}")
    print(
        f"{totals.programs:,} programs with {totals.moves:,} moves: "
        f"{totals.entries['straight']:,} entries straight through, "
        f"{totals.entries['cold']:,} cold, {len(totals.differences):,} differences"
    )
    sys.exit(bool(totals.differences))


if __name__ == "__main__":
    main()
