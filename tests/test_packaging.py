"""The package is built, installed into a new environment, and run without the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
AGENT = ROOT / "examples" / "agent.py"
SUNNY = '{"weather":"sunny"}\n'

JOBS = """
from pydantic import BaseModel

import tasktrail.domain.log.chain
import tasktrail.testing
from tasktrail import App

app = App()


class Address(BaseModel):
    city: str


class Order(BaseModel):
    address: Address


@app.job
async def ship(ctx, input: Order) -> dict:
    city = await ctx.step("label", lambda step: input.address.city.upper())
    files = [tasktrail.testing.__file__, tasktrail.domain.log.chain.__file__]
    return {"city": city, "files": files}
"""


def call(*command, cwd, code=0):
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "TASKTRAIL_", "GIT_", "PIP_"))
    }
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == code, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


@pytest.fixture
def checkout(tmp_path):
    """The working tree as git sees it, symbolic links included."""
    copy = tmp_path / "checkout"
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.stdout.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    return copy


def wheel_from_an_sdist(checkout, tmp_path):
    build = (sys.executable, "-m", "hatchling", "build", "--directory", tmp_path / "dist")
    call(*build, "--target", "sdist", cwd=checkout)
    [sdist] = (tmp_path / "dist").glob("*.tar.gz")
    call("tar", "-xzf", sdist, cwd=tmp_path)
    call(*build, "--target", "wheel", cwd=tmp_path / sdist.name.removesuffix(".tar.gz"))
    [wheel] = (tmp_path / "dist").glob("*.whl")
    return wheel


def git_url(checkout, tmp_path):
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com")
    call(*git, "init", cwd=checkout)
    call(*git, "add", ".", cwd=checkout)
    call(*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "All", cwd=checkout)
    return f"git+{checkout.as_uri()}"


def new_environment(folder):
    """Returns its site-packages. It links to this environment's packages, to need no network."""
    call(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    borrowed = folder / "borrowed"
    borrowed.mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "tasktrail" not in package.name:
            (borrowed / package.name).symlink_to(package)
    [site_packages] = folder.glob("lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(str(borrowed))
    return site_packages


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "make_source", [wheel_from_an_sdist, pytest.param(git_url, marks=pytest.mark.full)]
)
def test_it_installs_as_one_package_and_runs_a_job_anywhere(make_source, checkout, tmp_path):
    environment, project = tmp_path / "environment", tmp_path / "project"
    site_packages = new_environment(environment)
    install = (environment / "bin/python", "-m", "pip", "install", "--no-compile", "--no-cache-dir")
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    call(*install, *offline, make_source(checkout, tmp_path), cwd=tmp_path)
    shutil.rmtree(checkout)
    project.mkdir()
    (project / "shipping.py").write_text(JOBS)

    # The nested model's schema has a `$ref`, which a process of its own checks.
    run = (environment / "bin/tasktrail", "run", "shipping:app", "ship", "--input")
    shipped = json.loads(call(*run, '{"address": {"city": "Oslo"}}', cwd=project).stdout)
    refusal = call(*run, '{"address": {"city": 7}}', cwd=project, code=1).stderr

    assert call(environment / "bin/python", AGENT, cwd=project).stdout == SUNNY

    package = site_packages / "tasktrail"
    files = [str(package / "testing.py"), str(package / "domain/log/chain.py")]
    assert shipped == {"city": "OSLO", "files": files}
    assert "address.city" in refusal
    assert (package / "py.typed").is_file()
    console = Path("adapters/http/console")
    assert files_under(package / console) == files_under(ROOT / console) > {Path("index.html")}
    installed = {path.name for path in site_packages.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"tasktrail", "borrowed.pth"}


@pytest.mark.full
def test_the_readmes_agent_runs_with_only_what_its_extra_installs(checkout, tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", "empty", cwd=tmp_path)
    python, wheel = tmp_path / "empty/bin/python", wheel_from_an_sdist(checkout, tmp_path)
    install = (sys.executable, "-m", "uv", "pip", "install", "--python", python)
    call(*install, f"{wheel}[pydantic-ai]", cwd=tmp_path)
    assert call(python, shutil.copy(AGENT, tmp_path), cwd=tmp_path).stdout == SUNNY
