import subprocess
import sys
from types import SimpleNamespace

import pytest

from infra.chaos.checks import problems_in_log
from infra.chaos.faults import KINDS

# The other faults of PostgreSQL have quicker tests, in tests/adapters/hosting.
QUICK = [
    *("kill-writer", "freeze-writer", "kill-worker", "freeze-worker", "kill-postgres"),
    *("kill-nats", "cut-writer-from-nats", "split-nats"),
]


@pytest.mark.timeout(600)
def test_a_cluster_survives_each_fault_once(full):
    kinds = list(KINDS) if full else QUICK
    command = [sys.executable, "-m", "infra.chaos", "--lanes=3", "--pause-s=0.2", "--only", *kinds]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert f"{len(kinds)} faults" in ran.stdout and "Every check has passed." in ran.stdout


VALID_LOG = [
    {"type": type, "stream": stream, "body": body}
    for type, stream, body in [
        ("job.spawned", "job/j", {"handler": "parent"}),
        ("job.step_completed", "job/j", {"key": "0"}),
        ("job.succeeded", "job/j", {}),
        ("tree.call_opened", "tree/t", {"node_id": "n"}),
        ("tree.call_ended", "tree/t", {"node_id": "n"}),
        ("run.started", "run/1", {"task_id": "k", "scheduled_for": 1}),
        ("run.started", "run/2", {"task_id": "k", "scheduled_for": 2}),
    ]
]


@pytest.mark.parametrize("number", range(len(VALID_LOG)))
def test_the_checks_find_any_event_that_is_lost_or_repeated(number):
    load = SimpleNamespace(jobs=["j"], trees=["t"], tasks=["k"])
    assert not list(problems_in_log(VALID_LOG, load))
    assert list(problems_in_log(VALID_LOG[:number] + VALID_LOG[number + 1 :], load))
    assert list(problems_in_log([*VALID_LOG, VALID_LOG[number]], load))
