"""The docs' code runs, and their facts agree with the code."""

import asyncio
import inspect
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nats as nats_py
import pytest

from infra import reference
from tasktrail.domain import limits

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def test_the_readmes_programs_are_the_examples_and_run(tmp_path):
    """`test_packaging.py` runs the first."""
    agent, quickstart = (ROOT / "examples" / name for name in ("agent.py", "quickstart.py"))
    assert blocks("README.md", "python") == [agent.read_text(), quickstart.read_text()]
    printed = subprocess.check_output([sys.executable, quickstart], cwd=tmp_path, text=True)
    assert printed == "['all about otters', 'more on otters']\n"


async def test_the_readmes_steps_over_nats(processes, nats):
    _, starts, request, looks = (
        [shlex.split(line) for line in block.splitlines()] for block in blocks("README.md", "sh")
    )
    env = {"TASKTRAIL_NATS": nats.url}
    (processes.folder / "quickstart.py").write_text(blocks("README.md", "python")[1])
    for process, ready in zip(
        [processes.start(*start[1:], env=env) for start in starts],
        ("Serving", "offers"),
        strict=True,
    ):
        process.wait_for_output(ready)
    [[_, _, subject, body]] = request
    async with await nats_py.connect(nats.url) as plain:
        job_id = json.loads((await plain.request(subject, body.encode(), 90)).data)["result"][
            "job_id"
        ]
    expected = ("all about otters", "job.step_completed", "job.spawned", "Rebuilt", "intact")
    for look, text in zip(looks, expected, strict=True):
        arguments = [word.replace("JOB_ID", job_id) for word in look[1:]]
        assert text in (await asyncio.to_thread(processes.run, *arguments, env=env)).stdout
    claims = processes.json("audit", "log", "--type", "job.claimed", env=env)["items"]
    roles = {
        one["principal"]: one["roles"] for one in processes.json("access", "list", env=env)["items"]
    }
    assert {claim["by"] for claim in claims} == {"worker"}
    assert roles == {"local": ["admin"], "worker": ["worker"]}


def code_of(page):
    return "\n".join(blocks(f"docs/{page}", "python"))


PAGE_TESTS = [
    (page.name, name)
    for page in sorted(ROOT.glob("docs/*.md"))
    for name in re.findall(r"^(?:async )?def (test_\w+)", code_of(page.name), re.M)
]


@pytest.mark.parametrize(("page", "name"), PAGE_TESTS)
async def test_the_code_of_a_page(page, name):
    """A page's `python` blocks are one module. A fragment that cannot run is marked `py`."""
    names = {}
    exec(compile(code_of(page), f"docs/{page}", "exec"), names)
    if inspect.iscoroutinefunction(names[name]):
        await names[name]()
    else:
        await asyncio.to_thread(names[name])


def test_every_test_on_a_page_is_run():
    written = [
        (page.name, name)
        for page in sorted(ROOT.glob("docs/*.md"))
        for name in re.findall(r"def (test_\w+)\(\)", page.read_text())
    ]
    assert len(set(written)) == len(written) > 10 and written == PAGE_TESTS


def test_the_prime_search_finds_primes_and_a_second_run_finds_its_answer(tmp_path):
    example = ROOT / "examples" / "prime_search.py"
    first, second = (
        subprocess.check_output([sys.executable, example], cwd=tmp_path, text=True) for _ in "12"
    )
    offsets = [prime - 1_000_000 for prime in json.loads(first.splitlines()[0])]
    assert offsets == [3, 33, 37, 39, 81, 99, 117, 121] and second == first


def test_the_projection_of_its_page_is_the_example():
    [code] = blocks("docs/projections.md", "python")
    assert (ROOT / "examples" / "spending.py").read_text().endswith(code)


def test_the_file_of_tasks_is_part_of_the_example():
    [text] = blocks("docs/tasks.md", "yaml")
    assert (ROOT / "examples" / "office.yaml").read_text().startswith(text)


def test_the_reference_is_current():
    assert reference.PATH.read_text() == reference.Page().render(), "run python -m infra.reference"


def test_the_table_of_limits_is_true():
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", (ROOT / "docs/limits.md").read_text())
    units = {"": 1, "KiB": limits.KIB, "MiB": limits.MIB}
    stated = {name: int(number.replace(",", "")) * units[unit] for number, unit, name in rows}
    assert len(stated) > 20 and stated == {name: getattr(limits, name) for name in stated}


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w-]", "", one.lower().replace(" ", "-")) for one in headings]
                assert anchor in slugs, (page, anchor)
