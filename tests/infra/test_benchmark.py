"""The benchmark's own workloads at a tiny size, and its arithmetic. No test judges a time."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from infra.benchmark import frameworks, measuring, publishing
from infra.benchmark.__main__ import PARTS
from infra.benchmark.comparing import in_turn
from infra.benchmark.figures import Figure, at_least, at_most
from infra.benchmark.results import markdown, summarise
from infra.benchmark.systems import Bench, instant_model
from infra.cli_process import ROOT


def bench(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "infra.benchmark", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.full
def test_growth_is_measured():
    # These two need the peers' environment, and have tests of their own.
    parts = ",".join(part for part in PARTS if part not in ("workloads", "frameworks"))
    sizes = ["--size=5", "--many=120", "--events=300", "--idle-s=1", "--growth-rounds=1"]
    sizes += ["--soak-s=2", "--entries=2000", "--dormant=200"]
    ran = bench(f"--parts={parts}", "--systems=tasktrail-sqlite", *sizes)

    assert ran.returncode == 0, ran.stderr
    assert re.search(r"from 300 events, against W1 \| [\d.]+x \([\d,]+/s\)", ran.stdout)
    assert re.search(r"a tree of 120, against one of 100 \| [\d.]+x", ran.stdout)
    assert re.search(r"a job of 50 sleeps, against one of 5 \| [\d.]+x", ran.stdout)
    assert re.search(r"An agent's turn 5, against its turn 10 \| [\d.]+x", ran.stdout)
    assert re.search(r"with 120 suspended jobs \| \d+ MB", ran.stdout)
    # The warm-up's jobs are retired too, and can outweigh so few.
    assert re.search(r"each of 200 retired jobs \| -?[\d,]+ B", ran.stdout)
    assert re.search(r"spawns during it: p99 \(longest\) \| [\d,]+ ms", ran.stdout)
    assert re.search(r"A step of W3: worker \| [\d.]+ ms", ran.stdout)


def test_tasktrail_runs_its_workloads(full) -> None:
    system, workloads = "tasktrail-postgres", "w1,w2,w3,w4,w6,w5" if full else "w1,w6,w5"
    chosen = ["--parts=workloads", "--systems", system, "--workloads", workloads]
    ran = bench(*chosen, "--size=3", "--rounds=1", "--json")

    assert ran.returncode == 0, ran.stderr
    report = json.loads(ran.stdout)["workloads"]
    assert set(report["workloads"]) == {*workloads.split(","), "w5 cold", "w5 size"}
    assert 0.1 < report["workloads"]["w5 size"]["systems"][system]["median"] < 10
    assert {"tasktrail", "Python", "PostgreSQL", "SQLite", "nats-server"} == set(report["versions"])
    assert "cores" in report["hardware"]
    for result in report["workloads"].values():
        assert (result["size"], result["best_peer"], result["ratios"]) == (3, None, {})
        assert list(result["systems"]) == [system]
        assert result["systems"][system]["rounds"] == [result["systems"][system]["median"]]
    assert "Best peer" not in markdown(report)


@pytest.mark.full
def test_the_console_is_measured():
    command = [sys.executable, "-m", "infra.benchmark.console", "--size=20", "--events=1000"]
    table = subprocess.check_output(command, text=True)
    assert re.search(r"A job with 20 children \| [\d.]+ \| [\d.]+ \|", table)


def test_an_unknown_system_is_refused_with_the_known_ones() -> None:
    ran = bench("--systems", "dbos,celery")

    assert ran.returncode == 2
    assert "'celery' is not one of tasktrail-postgres" in ran.stderr


SECONDS = {
    "tasktrail-postgres": [1, 0.5, 10],
    "tasktrail-sqlite": [8, 8, 8],
    "absurd": [5, 0.1, 5],
    "dbos": [4, 20, 2],
}


@pytest.mark.parametrize(
    ("workload", "median", "least", "most"),
    [("w1", 100, 10, 200), ("w2", 1000, 500, 10_000), ("w3", 100, 10, 200), ("w4", 1, 0.5, 10)],
)
def test_the_ratio_is_of_medians_and_above_one_when_tasktrail_is_faster(
    workload: str, median: float, least: float, most: float
) -> None:
    result = summarise(workload, 100, SECONDS)

    ours = result["systems"]["tasktrail-postgres"]
    assert (ours["median"], ours["min"], ours["max"]) == (median, least, most)
    assert result["best_peer"] == "dbos"
    assert result["ratios"] == pytest.approx({"tasktrail-postgres": 4, "tasktrail-sqlite": 0.5})


def test_restate_has_a_ratio_of_its_own_where_it_has_a_target_of_its_own() -> None:
    w1, w2 = (summarise(name, 100, SECONDS | {"restate": [2, 2, 2]}) for name in ("w1", "w2"))

    assert (w1["best_peer"], w1["against_restate"]["tasktrail-postgres"]) == ("dbos", 2)
    assert (w2["best_peer"], w2["against_restate"]) == ("restate", {})


def test_the_table_gives_spreads_ratios_and_what_was_not_run() -> None:
    workloads = {
        "w1": summarise("w1", 1000, SECONDS | {"langgraph": [2, 2, 2]}),
        "w4": summarise("w4", 1000, SECONDS),
    }
    report = {"workloads": workloads, "rounds": 3, "versions": {"dbos": "3.9"}, "hardware": "a PC"}

    assert {
        "|  | W1, jobs/s | W4, s |",
        "| Tasktrail, PostgreSQL | 1,000 (100-2,000) | 1.00 (0.500-10.0) |",
        "| LangGraph | 500 (500-500) | not run |",
        "| Best peer | LangGraph | DBOS |",
        "| **Tasktrail, PostgreSQL: times as good** | **2.00x** | **4.00x** |",
        "- Versions: dbos 3.9",
    } <= set(markdown(report).splitlines())


def test_writing_one_part_keeps_the_others_and_the_prose(tmp_path) -> None:
    page = tmp_path / publishing.PAGE
    for file in (page, tmp_path / publishing.RESULTS):
        file.parent.mkdir(parents=True)
    page.write_text("A\n<!-- growth -->\n<!-- end -->\nB\n<!-- workloads -->\nold\n<!-- end -->\n")
    workloads = {"w1": summarise("w1", 1000, SECONDS)}
    compared = {"workloads": workloads, "rounds": 3, "versions": {}, "hardware": "a PC"}

    for system, ratio in (("tasktrail-sqlite", 2.5), ("tasktrail-postgres", 1.5)):
        figures = [at_most("Start", ratio, 2, "1 s"), at_least("Rebuild", ratio, 2, "9/s")]
        measured = {"systems": {system: [one._asdict() for one in figures]}, "hardware": "a PC"}
        publishing.write(tmp_path, "history", measured)
    publishing.write(tmp_path, "workloads", compared)

    lines = page.read_text().splitlines()
    assert "old" not in lines
    assert {
        "A",
        "B",
        "| DBOS | 250 (50.0-500) |",
        "| Start | 1.50x (1 s) | 2.50x (1 s) **misses** | 2x at most |",
        "| Rebuild | 1.5x (9/s) **misses** | 2.5x (9/s) | 2x at least |",
    } <= set(lines)
    _, ours, _, _, dbos = ElementTree.parse(tmp_path / publishing.PLOT).iterfind(".//{*}rect")
    assert float(ours.get("width")) / float(dbos.get("width")) == pytest.approx(4, rel=0.01)


def test_the_soak_is_plotted_with_a_line_for_each_database(tmp_path) -> None:
    page = tmp_path / publishing.PAGE
    for file in (page, tmp_path / publishing.RESULTS):
        file.parent.mkdir(parents=True)
    page.write_text("<!-- forgetting -->\n<!-- end -->\n")

    for system, size in (("tasktrail-sqlite", 1000), ("tasktrail-postgres", 2000)):
        figure = Figure("Size", f"{size} B", series=[(0, 0), (10, size)])
        measured = {"systems": {system: [figure._asdict()]}, "hardware": "a PC"}
        publishing.write(tmp_path, "retention", measured)

    assert "| Size | 2000 B | 1000 B |" in page.read_text() and "retention.svg" in page.read_text()
    lines = ElementTree.parse(tmp_path / publishing.SOAK_PLOT).iterfind(".//{*}polyline")
    heights = [[float(y) for y in re.findall(r",(\S+)", one.get("points"))] for one in lines]
    postgres, sqlite = (first - last for first, last in heights)
    assert postgres == 2 * sqlite > 0


def test_each_round_begins_with_another_system_that_can_run_the_workload() -> None:
    systems = ["absurd", "dbos", "langgraph"]

    assert in_turn(systems, "w1", 1) == ["dbos", "langgraph", "absurd"]
    assert in_turn(systems, "w4", 2) == ["absurd", "dbos"]
    assert in_turn(["langgraph"], "w4", 0) == []


def test_percentiles_are_by_nearest_rank() -> None:
    assert measuring.percentiles(range(200, 0, -1)) == {"seconds": 100, "p99_seconds": 198}


def test_a_wrong_result_stops_a_run() -> None:
    with pytest.raises(RuntimeError, match="wrong result: 2, and not 3"):
        measuring.expect(2, 3)


@pytest.mark.full
@pytest.mark.parametrize("way", ["pydantic_ai_on_tasktrail", "langgraph_on_tasktrail"])
def test_the_frameworks_take_their_turns(postgres, way):
    with instant_model():
        figures = frameworks.run_ours(Bench(postgres, ROOT), "tasktrail-sqlite", way, 20)
    assert figures["turns_per_s"] > 0 and figures["alone_s"] > 0
