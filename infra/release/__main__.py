"""`python -m infra.release surface` records additions. `… log NAME` stores a new log."""

import argparse
import logging
import sys

from infra.release import recording, stored_logs


def main() -> None:
    parser = argparse.ArgumentParser("python -m infra.release")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("surface", help="record additions to the public surface")
    log = commands.add_parser("log", help="store a log that has every type of event")
    log.add_argument("name", help="of the release, such as 0.2.0")
    options = parser.parse_args()
    try:
        if options.command == "surface":
            recording.record(recording.PARTS)
        else:
            logging.disable(logging.WARNING)  # Some of its jobs fail on purpose.
            stored_logs.write(stored_logs.FOLDER / options.name)
    except (recording.Broken, FileExistsError) as refusal:
        sys.exit(str(refusal))


if __name__ == "__main__":
    main()
