"""The shop's processes: NATS, a server with its console, a worker, and the scripted model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from infra.cli_process import Tasktrail
from infra.servers import Nats
from infra.showcase.work import reply_to
from tasktrail.testing import scripted_model


@dataclass(frozen=True)
class Site:
    nats_url: str
    link: str
    """It signs in as the admin."""

    @property
    def console(self) -> str:
        return self.link.partition("?")[0]


@contextmanager
def running(http: str = "0", db: str | None = None) -> Iterator[Site]:
    with ExitStack() as stack:
        enter = stack.enter_context
        folder, nats, model = enter(TemporaryDirectory()), enter(Nats()), enter(scripted_model())
        model.otherwise = reply_to
        on, db = ("--nats", nats.url), db or f"sqlite:///{folder}/trail.db"
        server = enter(Tasktrail("serve", *on, "--db", db, "--http", http))
        worker = Tasktrail("worker", "infra.showcase.app:app", *on, variables=model.environment)
        enter(worker).wait_until_ready()
        yield Site(nats.url, server.wait_until_ready(r"http://\S+token=\S+(?= )"))
