"""The shop's processes: NATS, a server with its console, a worker, and the scripted model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from infra.deployment import Deployment
from infra.showcase.work import reply_to
from tasktrail.testing import scripted_model


@dataclass(frozen=True)
class Site:
    nats_url: str
    link: str
    """A link to the console that signs in as the admin."""

    @property
    def console(self) -> str:
        return self.link.partition("?")[0]


@contextmanager
def running(*options: str, http: str = "0", db: str | None = None) -> Iterator[Site]:
    """`options` are those of `tasktrail serve`."""
    with (
        TemporaryDirectory() as folder,
        scripted_model() as model,
        Deployment(db or f"sqlite:///{folder}/trail.db", "--http", http, *options) as deployment,
    ):
        model.otherwise = reply_to
        worker = deployment.start("worker", "infra.showcase.app:app", variables=model.environment)
        worker.wait_until_ready()
        link = deployment.server.wait_until_ready(r"http://\S+token=\S+(?= )")
        yield Site(deployment.nats.url, link)
