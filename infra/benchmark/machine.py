"""Describes the machine, and reads how much processor time and memory a process has used."""

import os
import platform
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

from infra.servers import Postgres, find_program

TICK_S = 1 / os.sysconf("SC_CLK_TCK")
"""The resolution of `processor_s`."""


def versions(postgres: Postgres) -> dict[str, str]:
    with psycopg.connect(postgres.url()) as connection:
        server = connection.info.parameter_status("server_version") or "unknown"
    found = {
        "Python": platform.python_version(),
        "PostgreSQL": server.split()[0],
        "SQLite": sqlite3.sqlite_version,
    }
    if nats := find_program("nats-server"):
        said = subprocess.run([nats, "--version"], capture_output=True, text=True, check=True)
        found["nats-server"] = said.stdout.split()[-1].removeprefix("v")
    return found


def hardware(data_folder: Path) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{_processor()}, {cores} cores, {memory:.1f} GiB, {platform.system()}; "
        f"one fsync takes {_fsync_seconds(data_folder) * 1000:.2f} ms"
    )


def processor_s(pid: int) -> float:
    """The processor time of a process and of its children that have ended. Linux only."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except FileNotFoundError:
        return 0
    return sum(map(int, fields[11:15])) * TICK_S


def resident_bytes(pid: int, which: str = "VmRSS") -> int:
    """The memory in use, or with `VmHWM` its peak. It is 0 for a process that ends. Linux only."""
    found = re.search(rf"{which}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"^model name\s*: (.+)", info.read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def _fsync_seconds(folder: Path) -> float:
    """The median time of an fsync, which shows whether the disk or the processor is the limit."""
    times = []
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(100):
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            began = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - began)
    return statistics.median(times)
