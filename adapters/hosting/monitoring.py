"""`/metrics`, `/healthz` and `/readyz`. They show counts, and never users' data."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tasktrail.adapters.hosting.host import Host
from tasktrail.adapters.server.server import Server
from tasktrail.domain.wire.errors import TasktrailError

_TIMEOUT_S = 5
Read = Callable[[Server], Any]

# Each has a name, a description, a label or None, and a function that reads it. With a label, the
# function returns a number for each value of the label.
_GAUGES: list[tuple[str, str, str | None, Read]] = [
    ("position", "Of the newest seal", None, lambda s: s.position),
    ("queued_requests", "Waiting for the writer", None, lambda s: s.queued),
    ("ready_jobs", "Waiting for a worker", None, lambda s: s.ready_jobs),
    ("running_jobs", "Under a lease", None, lambda s: s.leases.counts()[0]),
    ("stranded_jobs", "On a version that no worker offers", None, lambda s: s.stranded_jobs),
    ("workers", "Heard from lately", None, lambda s: s.leases.counts()[1]),
    ("projection_lag", "Events not yet applied", "projection", lambda s: s.lags()),
    ("feed_position", "Of the newest event on JetStream", None, lambda s: s.counters.fed),
]
_COUNTERS: list[tuple[str, str, str | None, Read]] = [
    ("requests", "Received", "route", lambda s: s.counters.requests),
    ("errors", "Replies that were errors", "code", lambda s: s.counters.errors),
    ("events", "Committed", "type", lambda s: s.counters.events),
    ("writer_busy_seconds", "Spent deciding and committing", None, lambda s: s.busy_s),
]


class _Hosts(Collector):
    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts

    def collect(self) -> Iterator[Metric]:
        serving = GaugeMetricFamily("tasktrail_serving", "1 on the writer", labels=["namespace"])
        for host in self._hosts:
            serving.add_metric([host.store.namespace], host.is_serving)
        yield serving
        for kind, metrics in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, about, label, read in metrics:
                labels = ["namespace", label] if label else ["namespace"]
                family = kind(f"tasktrail_{name}", about, labels=labels)
                for server in (host.server for host in self._hosts if host.server):
                    values = read(server) if label else {"": read(server)}
                    for key, value in values.items():
                        family.add_metric([server.store.namespace, key], value)
                yield family


async def _answer(
    hosts: Sequence[Host], registry: CollectorRegistry, path: str
) -> tuple[int, bytes]:
    """This runs on the event loop, so a server whose loop is stuck does not pass as healthy."""
    match path.partition("?")[0]:
        case "/metrics":
            return 200, generate_latest(registry)
        case "/healthz":
            if cut_off := [host.store.namespace for host in hosts if not host.has_database]:
                return 503, f"cannot write to the database of {', '.join(cut_off)}\n".encode()
            return 200, b"alive\n"
        case "/readyz":
            idle = [host.store.namespace for host in hosts if not host.is_serving]
            return (503, f"not serving {', '.join(idle)}\n".encode()) if idle else (200, b"ready\n")
    return 404, b"there are /metrics, /healthz and /readyz\n"


@contextmanager
def monitoring(hosts: Sequence[Host], address: tuple[str, int]) -> Iterator[None]:
    loop, registry = asyncio.get_running_loop(), CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Hosts(hosts))

    class Handler(BaseHTTPRequestHandler):
        timeout = _TIMEOUT_S

        def do_GET(self) -> None:
            answer = asyncio.run_coroutine_threadsafe(_answer(hosts, registry, self.path), loop)
            try:
                status, body = answer.result(_TIMEOUT_S)
            except TimeoutError:
                status, body = 503, b"the event loop is stuck\n"
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Log nothing, since probes come every few seconds."""

    try:
        http = ThreadingHTTPServer(address, Handler)
    except OSError as error:
        message = f"cannot listen on {address[0]}:{address[1]}: {error.strerror}"
        raise TasktrailError("invalid", message, "metrics") from None
    with http:
        threading.Thread(target=partial(http.serve_forever, 0.1), daemon=True).start()
        try:
            yield
        finally:
            http.shutdown()
