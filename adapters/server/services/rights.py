"""The queries on roles, teams and tokens. They need nothing but the access aggregate."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from tasktrail.commands.engine.requests import Reply
from tasktrail.domain.access.access import Access
from tasktrail.domain.access.callers import Caller, Role
from tasktrail.domain.access.tokens import describe_token
from tasktrail.domain.wire.messages import ListQuery, Query, Result
from tasktrail.domain.wire.paging import page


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


def _principals(access: Access, caller: Caller, query: ListAccess) -> Reply:
    names = {*access.roles, *access.teams} if caller.has("auditor") else {caller.name}
    items = (
        (name, _describe(access, name))
        for name in sorted(names)
        if name > (query.cursor or "") and (access.roles_of(name) or access.teams_of(name))
    )
    return page(items, query.limit)


def _tokens(access: Access, caller: Caller, query: ListTokens) -> Reply:
    views = (
        describe_token(digest, token)
        for digest, token in sorted(access.tokens.items())
        if caller.may_read(token.principal)
    )
    after = query.cursor or ""
    return page(((one["token_id"], one) for one in views if one["token_id"] > after), query.limit)


ANSWERS: dict[type[BaseModel], Callable[[Access, Caller, Any], Reply]] = {
    ListAccess: _principals,
    WhoAmI: lambda access, caller, _: _describe(access, caller.name),
    ListTokens: _tokens,
}
