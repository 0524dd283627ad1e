"""docs/architecture.md names files that exist, and the command that it adds works."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs" / "architecture.md").read_text()
SOURCE = ("domain", "commands", "projections", "adapters", "tasktrail")

USING_THE_COMMAND = """
import asyncio, json
from tasktrail import App, TasktrailError, testing

async def main():
    async with testing.engine(App(sandbox=False)) as engine:
        jobs = engine.client.jobs
        job_id = (await jobs.spawn("nobody offers this")).job_id
        remarks = [(await jobs.get(job_id)).remark]
        for remark in ("first", "second"):
            await engine.client.command("job.remark", job_id=job_id, remark=remark)
        try:
            await engine.client_for("stranger").command("job.remark", job_id=job_id, remark="x")
        except TasktrailError as refusal:
            remarks.append(refusal.code)
        await engine.restart()
        await engine.client.projections.rebuild()
        jobs = engine.client.jobs
        shown = (await engine.client.audit.show(job_id)).job
        seen = [await jobs.get(job_id), await jobs.wait(job_id, timeout=0), shown]
        print(json.dumps(remarks + [job.remark for job in seen]))

asyncio.run(main())
"""


def test_the_paths_that_it_names_exist():
    paths = re.findall(rf"`((?:{'|'.join(SOURCE)}|infra|tests)/[^`]*)`", PAGE)
    assert len(paths) > 40 and [path for path in paths if not (ROOT / path).exists()] == []


def apply(diff, folder):
    """Each diff adds lines around one line of context, or makes a new file."""
    header, *lines = diff.splitlines(keepends=True)
    path = folder / header.removeprefix("+++ ").strip()
    context = "".join(line[1:] for line in lines if line.startswith(" "))
    before = path.read_text() if context else ""
    assert before.count(context) == 1, (path, context)
    path.write_text(before.replace(context, "".join(line[1:] for line in lines)))
    return path


def test_a_command_with_an_event_and_a_projected_field_takes_three_files(tmp_path):
    for name in SOURCE:
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    changed = {apply(diff, tmp_path) for diff in re.findall(r"```diff\n(.*?)```", PAGE, re.S)}
    printed = subprocess.check_output([sys.executable, "-c", USING_THE_COMMAND], cwd=tmp_path)
    assert len(changed) == 3
    assert json.loads(printed) == [None, "not_found", "second", "second", "second"]
