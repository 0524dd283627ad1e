"""What the long-running commands write about themselves: for people, or as JSON lines."""

import json
import logging
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from tasktrail.adapters.cli import output

logger = logging.getLogger(__name__)


class Format(StrEnum):
    text = "text"
    json = "json"


LogFormat = Annotated[
    Format,
    typer.Option(
        metavar="NAME",
        envvar="TASKTRAIL_LOG_FORMAT",
        case_sensitive=False,
        help="text, or json: one object a line.",
    ),
]
_FIELDS = ("namespace", "job_id", "handler", "worker_id")


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return output.escape_lines(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in _FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields, default=datetime.isoformat)


def begin(format: Format) -> None:
    """Send warnings to standard error, escaped, since they may quote users' text."""
    handler, as_json = logging.StreamHandler(), format is Format.json
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logger.setLevel(logging.INFO if as_json else logging.WARNING)


def announce(text: str, **fields: str) -> None:
    """Say that something has started: as a log line if logs are JSON, and else as plain output."""
    if logger.isEnabledFor(logging.INFO):
        logger.info("%s", text, extra=fields)
    else:
        output.print_line(text)
