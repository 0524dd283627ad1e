"""Checks the public surface, writes a version's log, and releases. See docs/compatibility.md."""

import argparse
import logging
import sys
from datetime import date

from infra.release import recording
from infra.release.releases import Refused, Releases


def main() -> None:
    parser = argparse.ArgumentParser("python -m infra.release")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("surface", help="list the breaks that CHANGELOG.md does not explain")
    log = commands.add_parser("log", help="make the log of the unreleased version, or make it anew")
    log.add_argument("version", help="such as 0.2.0")
    commands.add_parser("release", help="record the surface, pin the log and date the changelog")
    options = parser.parse_args()
    releases = Releases()
    try:
        if options.command == "surface":
            releases.check_surface(recording.PARTS)
        elif options.command == "log":
            logging.disable(logging.WARNING)  # Some of its jobs fail on purpose.
            releases.write_log(options.version)
        else:
            releases.release(recording.PARTS, date.today().isoformat())
    except (recording.Broken, Refused) as refusal:
        sys.exit(str(refusal))


if __name__ == "__main__":
    main()
