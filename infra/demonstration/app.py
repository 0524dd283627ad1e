"""The example's handlers, wrapped so that each step's callback notes in a file that it has run.

If the engine ran a step twice, its own log would not show it. So the demo checks this file.
"""

import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from examples import source_report
from examples.source_report import Figures, File, Report, Request
from tasktrail import App, Context, Step

NOTES_VARIABLE = "DEMO_NOTES"
HOLD_VARIABLE = "DEMO_HOLD_HALFWAY"

app = App()


@dataclass(frozen=True)
class Note:
    """One run of one step's callback."""

    job_id: str
    key: str
    idempotency_key: str
    held: bool


def read_notes(path: Path) -> list[Note]:
    # The last line may be only half written.
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [Note(*json.loads(line)) for line in lines]


class Halfway:
    """Tells when half of the files have been started.

    A few files are done in milliseconds, sooner than any kill could arrive. So from halfway on,
    the process that is to be killed holds each step between its work and its commit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files_left = 0

    def is_passed_by(self, key: str, output: Any) -> bool:
        with self._lock:
            if key == "list":
                self._files_left = len(output) // 2
            elif key == "count":
                self._files_left -= 1
            return self._files_left < 0


halfway = Halfway()


class NotingContext:
    """A `Context` whose steps write a `Note` each time that they run."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    async def step(self, key: str, callback: Callable[[Step], Any], **options: Any) -> Any:
        def run_and_note(step: Step) -> Any:
            output = callback(step)
            held = HOLD_VARIABLE in os.environ and halfway.is_passed_by(key, output)
            with open(os.environ[NOTES_VARIABLE], "a") as notes:
                notes.write(json.dumps([self.job_id, key, step.idempotency_key, held]) + "\n")
            if held:
                threading.Event().wait()
            return output

        return await self._context.step(key, run_and_note, **options)


@app.job
async def report(ctx: Context, input: Request) -> Report:
    return await source_report.report(cast(Context, NotingContext(ctx)), input)


@app.job
async def analyse(ctx: Context, input: File) -> Figures:
    return await source_report.analyse(cast(Context, NotingContext(ctx)), input)
