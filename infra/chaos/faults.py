"""The kinds of fault. Each lasts for the block of its context manager."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from itertools import chain
from typing import NamedTuple

from infra.chaos.cluster import Cluster
from infra.proxy import Proxy
from infra.servers import Server


class Aim(NamedTuple):
    writer: int
    turn: int
    """How often this kind has come before. Workers and NATS nodes take turns."""


Inject = Callable[[Cluster, Aim], AbstractAsyncContextManager[None]]


class Kind(NamedTuple):
    inject: Inject
    must_go_on: bool
    """Whether work must go on during the fault. Otherwise the fault is ended after some seconds."""


KINDS: dict[str, Kind] = {}


def _kind(*, must_go_on: bool) -> Callable[[Callable[[Cluster, Aim], AsyncIterator[None]]], None]:
    def register(function: Callable[[Cluster, Aim], AsyncIterator[None]]) -> None:
        name = function.__name__.replace("_", "-")
        KINDS[name] = Kind(asynccontextmanager(function), must_go_on)

    return register


@contextmanager
def _frozen(pids: list[int]) -> Iterator[None]:
    def send(number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


@asynccontextmanager
async def _stopped(service: Server) -> AsyncIterator[None]:
    await asyncio.to_thread(service.stop)
    yield
    await asyncio.to_thread(service.start)


@contextmanager
def _silent(ways: Iterable[Proxy], *, forgets: bool = False) -> Iterator[None]:
    with ExitStack() as stack:
        for way in ways:
            stack.enter_context(way.silent())
            if forgets:
                stack.callback(way.forget)
        yield


@_kind(must_go_on=True)
async def kill_writer(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    cluster.servers[aim.writer].kill()
    yield
    cluster.servers[aim.writer] = cluster.serve(aim.writer)


@_kind(must_go_on=True)
async def freeze_writer(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _frozen([cluster.servers[aim.writer].pid]):
        yield


@_kind(must_go_on=True)
async def kill_worker(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    cluster.workers[aim.turn % 2].kill()
    yield
    cluster.workers[aim.turn % 2] = cluster.work()


@_kind(must_go_on=True)
async def freeze_worker(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _frozen([cluster.workers[aim.turn % 2].pid]):
        yield


@_kind(must_go_on=False)
async def kill_nats(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    async with _stopped(cluster.nats[aim.turn % 3]):
        yield


@_kind(must_go_on=False)
async def freeze_nats(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _frozen(cluster.nats[aim.turn % 3].pids()):
        yield


@_kind(must_go_on=False)
async def cut_writer_from_nats(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _silent(cluster.ways_to_nats[aim.writer]):
        yield


@_kind(must_go_on=False)
async def split_nats(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _silent(cluster.ways_between_nats):
        yield


@_kind(must_go_on=False)
async def kill_postgres(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    async with _stopped(cluster.databases[0]):
        yield


@_kind(must_go_on=False)
async def freeze_postgres(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _frozen(cluster.databases[0].pids()):
        yield


@_kind(must_go_on=True)
async def cut_writer_from_postgres(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    """The connections come back, so what the old writer had sent arrives late."""
    with _silent(cluster.ways_to_postgres[aim.writer]):
        yield


@_kind(must_go_on=False)
async def cut_all_from_postgres(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    with _silent(chain(*cluster.ways_to_postgres), forgets=True):
        yield


@_kind(must_go_on=True)
async def forget_connections(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    for way in chain(*cluster.ways_to_postgres):
        way.forget()
    yield


@_kind(must_go_on=False)
async def read_only(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    await asyncio.to_thread(cluster.databases[0].set, "default_transaction_read_only", "on")
    yield
    await asyncio.to_thread(cluster.databases[0].set, "default_transaction_read_only", "off")


@_kind(must_go_on=True)
async def promote_replica(cluster: Cluster, aim: Aim) -> AsyncIterator[None]:
    """The primary crashes, and comes back as the replica of its successor."""
    old, new = cluster.databases
    async with _stopped(old):
        await asyncio.to_thread(new.promote)
        cluster.databases.reverse()
        yield
        await asyncio.to_thread(old.copy_from, new)
    await asyncio.to_thread(new.replicate_synchronously)
