"""`tasktrail serve`."""

import asyncio
import logging
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from pathlib import Path
from socket import socket
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tasktrail.adapters.cli.access.tokens import new_secret
from tasktrail.adapters.cli.input import loading, parsing
from tasktrail.adapters.cli.input import options as o
from tasktrail.adapters.cli.processes import logs
from tasktrail.adapters.cli.processes.stopping import run_until_signalled
from tasktrail.adapters.cli.target import database_url, nats_url, open_store
from tasktrail.adapters.nats import logins
from tasktrail.adapters.nats.address import Address, is_loopback
from tasktrail.adapters.nats.link import DEFAULT_URL
from tasktrail.adapters.nats.private import private_nats
from tasktrail.adapters.sdk.embedding import DEFAULT_DB
from tasktrail.commands.access.tokens import ADD_SIGN_IN_LINK, AddToken
from tasktrail.commands.engine.settings import Settings
from tasktrail.domain import limits
from tasktrail.domain.access.tokens import token_digest
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import parse

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from tasktrail.adapters.hosting.host import BackgroundTask, Host
    from tasktrail.adapters.server.server import Server

logger = logging.getLogger(__name__)

_LINK_HOURS = 12


def _option(name: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, envvar=f"TASKTRAIL_{name}", help=help, **more)


def serve(
    db: o.Db = None,
    nats: o.Nats = None,
    namespace: Annotated[
        list[str] | None, _option("NAMESPACE", "NAME", "Which log. Repeatable. [default: default]")
    ] = None,
    admin: Annotated[
        str, typer.Option(metavar="NAME", help="The first admin of a new log.")
    ] = "local",
    lease_s: Annotated[
        float,
        typer.Option(
            min=0.5, max=3600, metavar="SECONDS", help="A worker that is silent this long is lost."
        ),
    ] = limits.DEFAULT_LEASE_S,
    scheduler: Annotated[
        str, _option("SCHEDULER", "NAME", "Or external: tasks then wait for task.due.")
    ] = "internal",
    judge: Annotated[
        str | None, _option("JUDGE", "HANDLER", "For triggers that name no judge.")
    ] = None,
    embeddings: Annotated[
        str | None, _option("EMBEDDINGS", "MODEL", "Turns search on: local, or gateway:NAME.")
    ] = None,
    projection: o.OwnProjections = None,
    projecting: Annotated[
        bool, typer.Option(help="Without it, `projections run` must do that work.")
    ] = True,
    feed: Annotated[bool, typer.Option("--feed", help="Copy each event to JetStream.")] = False,
    feed_replicas: Annotated[
        int, typer.Option(min=1, max=5, metavar="N", help="For a new stream.")
    ] = 1,
    signing_key: Annotated[
        Path | None, _option("SIGNING_KEY", "FILE", "Sign heads. See `audit keygen`.")
    ] = None,
    heads: Annotated[Path | None, _option("HEADS", "FILE", "Append signed heads here.")] = None,
    heads_every_s: Annotated[
        float, typer.Option(min=0.1, max=86400, metavar="SECONDS", help="Between two of them.")
    ] = 60,
    stamp_url: Annotated[
        str | None, _option("STAMP_URL", "URL", "An RFC 3161 authority, to stamp signed heads.")
    ] = None,
    http: Annotated[
        str | None, _option("HTTP", "[HOST:]PORT", "Serve the console and the HTTP API.")
    ] = None,
    metrics: Annotated[
        str | None, _option("METRICS", "[HOST:]PORT", "Serve /metrics, /healthz and /readyz.")
    ] = None,
    log_format: logs.LogFormat = logs.Format.text,
    allow_open_nats: Annotated[
        bool, typer.Option("--allow-open-nats", help="Accept a NATS beyond loopback with no login.")
    ] = False,
) -> None:
    """Run the server. Without --nats it starts a private nats-server on loopback.

    On PostgreSQL, a second server stands by for the first.
    """
    from tasktrail.adapters.agent.embeddings import embedder_for
    from tasktrail.adapters.hosting.host import Host
    from tasktrail.adapters.server.server import Server
    from tasktrail.adapters.store.exports.heads import load_signing_key

    # Check all the options first, so that a mistake does not leave a new, empty store behind.
    names, database = list(dict.fromkeys(namespace or ["default"])), database_url(db) or DEFAULT_DB
    for name in names:
        parsing.check_identity(name, admin)
    if len(names) > 1 and database.startswith("sqlite") and "{namespace}" not in database:
        message = "each namespace needs a file of its own, as in --db 'sqlite:///{namespace}.db'"
        raise TasktrailError("invalid", message, "db")
    if given := nats_url(nats):
        Address.parse(given)
        if not allow_open_nats:
            logins.refuse_early(given)
    key = load_signing_key(signing_key) if signing_key else None
    new_server = partial(
        Server,
        admin=admin,
        lease_s=lease_s,
        settings=parse(Settings, {"scheduler": scheduler, "judge": judge}),
        embedder=embedder_for(embeddings) if embeddings else None,
        own=loading.load_projections(projection),
        projects=projecting,
        has_feed=feed,
        signing_key=key,
    )
    background = _background_tasks(
        feed_replicas if feed else 0, key, heads, heads_every_s, stamp_url
    )
    port = parsing.read_address(metrics, "metrics") if metrics else None
    logs.begin(log_format)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(http)) if http else None
        if listener:
            with_secret = log_format is logs.Format.text
            background.append(partial(_announce_console, listener, admin if with_secret else None))
        url, hosts = given or stack.enter_context(private_nats()), []
        if not given and url != DEFAULT_URL:
            logger.warning("The usual port is taken, so give workers and clients --nats %s", url)
        for name in names:
            reopen = partial(open_store, database, name, create=True)
            store, announce = stack.enter_context(reopen()), partial(_announce, admin)
            hosts.append(
                Host(store, reopen, new_server, url, allow_open_nats, background, announce)
            )
        run_until_signalled(_run(hosts, port, listener))


def _background_tasks(
    replicas: int,
    signing_key: "Ed25519PrivateKey | None",
    heads: Path | None,
    every_s: float,
    stamp_url: str | None,
) -> list["BackgroundTask"]:
    from tasktrail.adapters.hosting.authority import Authority
    from tasktrail.adapters.hosting.signing import sign_heads
    from tasktrail.adapters.nats.feed import feed

    background: list[BackgroundTask] = [partial(feed, replicas)] if replicas else []
    if heads and not signing_key:
        raise TasktrailError("invalid", "--heads needs --signing-key", "heads")
    if stamp_url is not None and not signing_key:
        raise TasktrailError("invalid", "--stamp-url needs --signing-key", "stamp_url")
    if signing_key:
        authority = None if stamp_url is None else Authority(stamp_url)
        if heads:
            heads.open("ab").close()
        background.append(partial(sign_heads, signing_key, heads, every_s, authority))
    return background


def _announce(admin: str, host: "Host") -> None:
    name, place, server = host.store.namespace, host.store.place, host.server
    if server is None:
        return logs.announce(f"Standing by for the writer of {place}", namespace=name)
    if not server.access.caller(admin).has("admin"):
        admins = ", ".join(server.access.admins())
        logger.warning("--admin %s has no effect: this log's admins are %s", admin, admins)
    text = f"Serving namespace {name} from {place} on {Address.parse(host.url)}"
    return logs.announce(text, namespace=name)


def _listen(address: str) -> socket:
    from tasktrail.adapters.http.listening import listen

    host, port = parsing.read_address(address, "http", lowest_port=0)
    if not is_loopback(host):
        logger.warning("HTTP is open beyond loopback; put TLS in front, or tokens can be overheard")
    return listen(host, port)


async def _announce_console(
    listener: socket, principal: str | None, server: "Server", _: object
) -> None:
    """Print the console's address, with a sign-in token if `principal` is given.

    JSON logs get no token, since they are usually collected and kept.
    """
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    namespace = server.store.namespace
    text = f"The console is at http://{host}:{port}/#/{namespace}/"
    if principal:
        secret = new_secret()
        link = AddToken(
            digest=token_digest(secret),
            name="sign-in link",
            principal=principal,
            expires_in_s=_LINK_HOURS * 3600,
        )
        await server.decide(ADD_SIGN_IN_LINK, link)
        text += f"?token={secret} (signs in as {principal} for {_LINK_HOURS} hours)"
    logs.announce(text, namespace=namespace)


async def _run(
    hosts: list["Host"], metrics: tuple[str, int] | None, listener: socket | None
) -> None:
    def writer_of(namespace: str) -> "Server | None":
        return next((host.writer() for host in hosts if host.store.namespace == namespace), None)

    async with AsyncExitStack() as stack:
        if listener:
            from tasktrail.adapters.http.listening import serving_http

            await stack.enter_async_context(serving_http(listener, writer_of))
        if metrics:
            from tasktrail.adapters.hosting.monitoring import monitoring

            stack.enter_context(monitoring(hosts, metrics))
        try:
            async with asyncio.TaskGroup() as group:
                for host in hosts:
                    group.create_task(host.run())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
