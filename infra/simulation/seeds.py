"""Runs many seeds in one process. They share a store, as opening one takes as long as a seed."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from infra.simulation.mixes.forgetting import forgets
from infra.simulation.mixes.themes import THEMES
from infra.simulation.simulation import TURNS, Simulation
from tasktrail.adapters.store.database import Store

PROJECT_EVERY = 50
_MEMORY = Path("/dev/shm")


def _folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="tasktrail-", dir=_MEMORY if _MEMORY.is_dir() else None)


def _store(folder: str) -> Store:
    return Store(f"sqlite:///{folder}/trail.db", create=True)


def simulations(
    seeds: Iterable[int], project_every: int = PROJECT_EVERY, turns: int = TURNS
) -> Iterator[tuple[int, Simulation]]:
    """Yields a simulation for each seed. Run it before taking the next, which empties the store.

    A seed that is a multiple of `project_every` has its own store, and also checks projections.
    A seed that forgets has its own store too, since its plans come from the audit index.
    """
    with _folder() as folder, _store(folder) as shared:
        for seed in seeds:
            project = seed % project_every == 0
            if project or forgets(THEMES[seed % len(THEMES)]):
                with _folder() as own_folder, _store(own_folder) as own:
                    yield seed, Simulation(seed, own, project=project, turns=turns)
            else:
                with shared.transactions.writing() as connection:
                    connection.exec_driver_sql("DELETE FROM events")
                shared.snapshots.clear()
                yield seed, Simulation(seed, shared, project=False, turns=turns)
