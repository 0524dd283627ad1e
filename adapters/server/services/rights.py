"""The queries on roles, teams and tokens. They need nothing but the access aggregate."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from pydantic import BaseModel

from tasktrail.adapters.server.runtime import Runtime
from tasktrail.adapters.server.services import declare
from tasktrail.adapters.store.database import Store
from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.access import STREAM, Access
from tasktrail.domain.access.callers import Caller, Role
from tasktrail.domain.access.tokens import TokenInfo, describe_token
from tasktrail.domain.access.who import (
    ANY_READER,
)
from tasktrail.domain.wire.messages import ListQuery, Page, Query, Result
from tasktrail.domain.wire.paging import page

AccessQuery = Callable[[Access, Caller, Any], Reply]


class ListAccess(ListQuery):
    """Roles and teams by principal: everyone's for an auditor, otherwise the caller's own."""


class WhoAmI(Query):
    """The caller, with its roles and teams."""


class ListTokens(ListQuery):
    """HTTP tokens, without their secrets: everyone's for an auditor, otherwise the caller's own."""


class PrincipalInfo(Result):
    principal: str
    roles: list[Role]
    teams: list[str]


def _describe(access: Access, name: str) -> Reply:
    roles, teams = sorted(access.roles_of(name)), sorted(access.teams_of(name))
    return {"principal": name, "roles": roles, "teams": teams}


def _access_query(name: str, *, returns: type[BaseModel]) -> Callable[[AccessQuery], AccessQuery]:
    """Declare a query that needs only the access aggregate, and so works without a server too."""

    def add(answer: AccessQuery) -> AccessQuery:
        def from_store(store: Store, caller: Caller, query: Any) -> tuple[Reply, int]:
            access, position = Access(), store.log.size()
            for event in store.log.stream(STREAM):
                access.apply(event)
            return answer(access, caller, query), position

        @declare.query(name, who=ANY_READER, returns=returns, from_store=from_store)
        @wraps(answer)
        async def serve(server: Runtime, caller: Caller, query: Any) -> Reply:
            return answer(server.access, caller, query)

        return answer

    return add


@_access_query("access.whoami", returns=PrincipalInfo)
def who_am_i(access: Access, caller: Caller, query: WhoAmI) -> Reply:
    return _describe(access, caller.name)


@_access_query("access.list", returns=Page[PrincipalInfo])
def list_principals(access: Access, caller: Caller, query: ListAccess) -> Reply:
    names = {*access.roles, *access.teams} if caller.has("auditor") else {caller.name}
    items = (
        (name, _describe(access, name))
        for name in sorted(names)
        if name > (query.cursor or "") and (access.roles_of(name) or access.teams_of(name))
    )
    return page(items, query.limit)


@_access_query("token.list", returns=Page[TokenInfo])
def list_tokens(access: Access, caller: Caller, query: ListTokens) -> Reply:
    views = (
        describe_token(digest, token)
        for digest, token in sorted(access.tokens.items())
        if caller.may_read(token.principal)
    )
    after = query.cursor or ""
    return page(((one["token_id"], one) for one in views if one["token_id"] > after), query.limit)
