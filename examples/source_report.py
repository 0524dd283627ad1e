"""A report on a folder: one child job for each file, joined by their parent.

tasktrail run examples.source_report:app report --key first --input '{"folder": "."}'

Kill that at any moment and give the same command again: it goes on where it was.
"""

import ast
import asyncio
import os
import threading
from collections import Counter
from collections.abc import Awaitable
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from pydantic import BaseModel

from tasktrail import App, Context, NonRetryable, Step

app = App()

SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
CHUNK_BYTES = 1024 * 1024
LARGEST_PARSED_BYTES = 2 * 1024 * 1024

# Plain callbacks run in threads, and in some Python releases two threads cannot parse at once.
parser_lock = threading.Lock()


class Request(BaseModel):
    folder: str


class File(BaseModel):
    folder: str
    name: str
    """Percent-encoded, since a file's name may be any bytes and JSON holds only text."""


class Figures(BaseModel):
    lines: int = 0
    functions: int = 0
    classes: int = 0
    problem: str | None = None


class Report(BaseModel):
    files: int
    lines: int
    functions: int
    classes: int
    longest: dict[str, int]
    problems: dict[str, int]


@app.job
async def report(ctx: Context, input: Request) -> Report:
    """Count the lines, functions and classes under a folder."""
    # The handler starts from the top after a wait or a crash. The step keeps the list the same.
    names = await ctx.step("list", list_files, input=input.folder)
    children = [
        {"worker_kind": "analyse", "input": {"folder": input.folder, "name": name}}
        for name in names
    ]
    batch = await ctx.spawn_children("files", children)
    results = await ctx.wait_for_batch(batch.batch_id)

    files = [
        Figures(**result.output) if result.status == "succeeded" else Figures(problem="job failed")
        for result in results
    ]
    lines = {name: file.lines for name, file in zip(names, files, strict=True) if file.lines}
    return Report(
        files=len(files),
        lines=sum(file.lines for file in files),
        functions=sum(file.functions for file in files),
        classes=sum(file.classes for file in files),
        longest=dict(sorted(lines.items(), key=lambda item: -item[1])[:3]),
        problems=Counter(file.problem for file in files if file.problem),
    )


@app.job
async def analyse(ctx: Context, input: File) -> Figures:
    """Count one file's lines and, if it is Python, its definitions, both at once."""
    steps: list[Awaitable[Figures]] = [ctx.step("count", count_lines, input=input, returns=Figures)]
    if input.name.endswith(".py"):
        steps.append(ctx.step("parse", count_definitions, input=input, returns=Figures))
    counted, *parsed = await asyncio.gather(*steps)
    if counted.problem or not parsed:
        return counted
    return parsed[0].model_copy(update={"lines": counted.lines})


def list_files(step: Step) -> list[str]:
    """Regular files only: a link may loop, and reading a pipe or a device may never end."""
    if not os.path.isdir(step.input):
        raise NonRetryable(f"there is no folder {step.input!r}")
    paths: list[str] = []
    # A folder that cannot be listed counts as one unreadable file, rather than as nothing.
    for parent, folders, files in os.walk(step.input, onerror=lambda e: paths.append(e.filename)):
        folders[:] = [name for name in folders if name[0] != "." and name not in SKIPPED_FOLDERS]
        found = (os.path.join(parent, name) for name in files)
        paths.extend(path for path in found if os.path.isfile(path) and not os.path.islink(path))
    return sorted(quote(os.fsencode(os.path.relpath(path, step.input))) for path in paths)


def path_of(step: Step) -> Path:
    return Path(step.input["folder"], os.fsdecode(unquote_to_bytes(step.input["name"])))


def count_lines(step: Step) -> dict[str, int | str]:
    lines, last = 0, b"\n"
    try:
        with path_of(step).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                if b"\0" in chunk:
                    return {"problem": "binary"}
                lines, last = lines + chunk.count(b"\n"), chunk[-1:]
    except OSError:
        return {"problem": "unreadable"}
    return {"lines": lines + (last != b"\n")}


def count_definitions(step: Step) -> dict[str, int | str]:
    path = path_of(step)
    try:
        if path.stat().st_size > LARGEST_PARSED_BYTES:
            return {"problem": "too large to parse"}
        with parser_lock:
            nodes: list[ast.AST] = [ast.parse(path.read_bytes())]
    except OSError:
        return {"problem": "unreadable"}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {"problem": "not valid Python"}
    # Definitions are statements, so this leaves out the expressions that make ast.walk slow.
    for node in nodes:
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            nodes.extend(getattr(node, block, ()))
    return {
        "functions": sum(isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef) for n in nodes),
        "classes": sum(isinstance(n, ast.ClassDef) for n in nodes),
    }
