"""Report on a folder, kill the process halfway, and show that no finished step runs again."""

import argparse
import os
import shlex
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path

from infra.demonstration.display import heading, printable, say
from infra.demonstration.engines import Embedded, OverNats
from infra.demonstration.stages import demonstrate
from infra.exiting import Failure, clean_exit


def name_for_json(folder: Path, place: Path) -> str:
    """A job's input is JSON, so a folder whose name is not valid UTF-8 is reached by a link."""
    try:
        str(folder).encode()
    except UnicodeEncodeError:
        (place / "folder").symlink_to(folder)
        return str(place / "folder")
    return str(folder)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="infra/demo", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        nargs="?",
        default=sysconfig.get_path("stdlib"),
        help="default: the source of Python's standard library",
    )
    parser.add_argument("--nats", action="store_true", help="use a server and a worker over NATS")
    arguments = parser.parse_args()
    try:
        os.scandir(arguments.folder).close()
    except OSError as error:
        parser.error(printable(f"cannot read the folder '{arguments.folder}': {error.strerror}"))
    return arguments


def main() -> None:
    arguments = parse_arguments()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    folder = Path(arguments.folder).resolve()
    place = Path(tempfile.mkdtemp(prefix="tasktrail-demo-"))
    db = f"sqlite:///{place / 'trail.db'}"
    kind = OverNats if arguments.nats else Embedded
    say(f"Folder:   {folder}")
    say(f"Engine:   {kind.description}")
    say(f"Database: {db}")
    with clean_exit("\nThe demo failed: "), ExitStack() as processes:
        try:
            demonstrate(kind(processes, db, name_for_json(folder, place)), place)
        except Failure as failure:
            # The message may quote a file's name, which may hold control codes.
            raise Failure("\n".join(map(printable, str(failure).split("\n")))) from None

    heading("Every check passed. The database is kept, for you to explore:")
    say(f"   export TASKTRAIL_DB={shlex.quote(db)}")
    program = shlex.quote(str(Path(sys.executable).with_name("tasktrail")))
    say(f"   {program} job list")
    say(f"   {program} audit log --limit 20")


if __name__ == "__main__":
    main()
