"""The time of a search among many nodes, and how many of the nearest ones it finds.

Embedding a million texts would take hours, so the vectors are made up, and written straight into
the projection. Each lies near one of some topics, about as a sentence lies near its like.
"""

import argparse
import base64
import time
from collections.abc import Sequence

import numpy
from numpy.typing import NDArray

from infra.benchmark import measuring
from infra.benchmark.figures import Figure
from infra.benchmark.systems import Bench
from tasktrail.adapters.server.reading.finding import Finder
from tasktrail.adapters.store.database import Store
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.search.views import Hits
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.generations import GENERATIONS
from tasktrail.projections.engine.lookups import Lookup, run_lookup
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.search import index

_DIMENSIONS = 384
_TOPICS, _QUERIES, _NEAREST = 2_000, 50, 10
_ROWS_AT_ONCE = 20_000
_TARGET_S = 0.1


class _MadeUp:
    """An embedder whose texts are the numbers of its queries."""

    name = "made up"

    def __init__(self) -> None:
        self._dice = numpy.random.default_rng(0)
        self._topics = self._dice.standard_normal((_TOPICS, _DIMENSIONS), numpy.float32)
        self.queries = self.vectors(_QUERIES).astype(numpy.float32)

    def vectors(self, count: int) -> NDArray[numpy.int8]:
        """Two of one topic have a cosine of about 0.5."""
        near = self._topics[self._dice.integers(_TOPICS, size=count)]
        found = near + self._dice.standard_normal(near.shape, numpy.float32)
        return (127 * found / abs(found).max(axis=1, keepdims=True)).round().astype(numpy.int8)

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        return [self.queries[int(text)].tolist() for text in texts]


def _fill(store: Store, kind: type[index.Search], model: _MadeUp, count: int) -> list[set[str]]:
    """Returns the ids of each query's nearest nodes, by exact scores."""
    generation, scores = store.generations.open(kind), []
    for start in range(0, count, _ROWS_AT_ONCE):
        vectors = model.vectors(min(_ROWS_AT_ONCE, count - start))
        exact = vectors.astype(numpy.float32)
        scores.append(model.queries @ exact.T / numpy.linalg.norm(exact, axis=1))
        rows = [
            (f"node/t/{at:09}", "t", "local", None, '"text"', base64.b64encode(one).decode(), at)
            for at, one in enumerate(vectors, start + 1)
        ]
        with store.generations.transactions.writing() as connection:
            bulk.insert(connection, generation.projection.entries, rows)
    with store.generations.transactions.writing() as connection:
        connection.execute(GENERATIONS.update().values(position=count))
        connection.exec_driver_sql("ANALYZE")
    nearest = numpy.argpartition(-numpy.hstack(scores), _NEAREST)[:, :_NEAREST]
    return [{f"{at + 1:09}" for at in row} for row in nearest]


def measure(bench: Bench, system: str, args: argparse.Namespace) -> list[Figure]:
    model, caller = _MadeUp(), Caller("local", frozenset(["local"]))
    kind = index.search_with(model)
    lookup = Lookup("search.find", index.FindSimilar, Hits, Finder(kind).find, [kind])
    seconds, found = [], 0
    with bench.empty_database(system) as db, Store(db, create=True) as store:
        for number, nearest in enumerate(_fill(store, kind, model, args.entries)):
            context = QueryContext(caller, store.log, store.log.log_id, 0, 0)
            query = index.FindSimilar(kind="node", text=str(number), limit=_NEAREST)
            began = time.perf_counter()
            hits, _ = run_lookup(store.generations, lookup, query, context)
            seconds.append(time.perf_counter() - began)
            found += len(nearest & {hit["node_id"] for hit in hits["items"]})
    median, longest = measuring.percentiles(seconds[1:])["seconds"], max(seconds[1:])
    text = f"{median * 1000:.0f} ms ({longest * 1000:.0f} ms)"
    what = f"A search of {args.entries:,} nodes: median (longest)"
    return [
        Figure(what, text, "under 100 ms", median >= _TARGET_S),
        Figure(f"Of the {_NEAREST} nearest, it finds", f"{found / (_QUERIES * _NEAREST):.1%}"),
        Figure("The first search after a start", f"{seconds[0]:.1f} s"),
    ]
