"""How the server is doing, and how far a rebuild or a verification has come."""

import time

from tasktrail.adapters.server.operations import GetOperation, OperationInfo
from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.access.who import ANYONE, READER
from tasktrail.domain.wire.messages import Query, Result


class GetServerStatus(Query):
    """How long the server has been connected, and how many requests are queued.

    An unanswered request that was sent more than `listening_s` ago was lost.
    """


class ServerStatus(Result):
    namespace: str
    listening_s: float
    queued: int


@declare.query("server.status", who=ANYONE, returns=ServerStatus)
async def server_status(server: Runtime, caller: Caller, query: GetServerStatus) -> Reply:
    listening_s = time.monotonic() - server.listening_since
    return {
        "namespace": server.store.namespace,
        "listening_s": listening_s,
        "queued": server.queued,
    }


@declare.query("operation.get", who=READER, returns=OperationInfo)
async def get_operation(server: Runtime, caller: Caller, query: GetOperation) -> Reply:
    return await server.operations.get(caller.name, query)
