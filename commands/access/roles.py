"""Roles and team memberships."""

from pydantic import BaseModel

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access import access
from tasktrail.domain.access.callers import Role
from tasktrail.domain.access.events import MemberAdded, MemberRemoved, RoleGranted, RoleRevoked
from tasktrail.domain.access.who import ADMIN
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Slug


class GrantRole(Command):
    """Give a principal a role."""

    principal: Slug
    role: Role


class RevokeRole(GrantRole):
    """Take a role away."""


class AddMember(Command):
    """Add a principal to a team, which exists while it has members."""

    team: Slug
    principal: Slug


class RemoveMember(AddMember):
    """Remove a principal from a team."""


class AppointFirstAdmin(BaseModel):
    """Sent by the server itself when it starts."""

    principal: Slug


def appoint_first_admin(unit: Unit, command: AppointFirstAdmin) -> Reply:
    if not unit.access.admins():
        unit.emit(access.STREAM, RoleGranted(principal=command.principal, role="admin"))
    return {}


class AppointWorker(BaseModel):
    """Sent by the server if NATS has no logins, since anyone could then take the role anyway."""


def appoint_worker(unit: Unit, command: AppointWorker) -> Reply:
    """Give the usual worker principal its role, unless it has ever been configured.

    In particular, a role that an admin has revoked is not granted again.
    """
    name, known = access.USUAL_WORKER, unit.access
    if not (name in known.roles or name in known.teams or known.tokens_of(name, unit.now)):
        unit.emit(access.STREAM, RoleGranted(principal=name, role="worker"))
    return {}


APPOINT_FIRST_ADMIN = Decision("serve", AppointFirstAdmin, Done, appoint_first_admin)
APPOINT_WORKER = Decision("serve", AppointWorker, Done, appoint_worker)


@declare.command("role.grant", who=ADMIN, returns=Done)
def grant_role(unit: Unit, command: GrantRole) -> Reply:
    if command.role not in unit.access.roles_of(command.principal):
        unit.emit(access.STREAM, RoleGranted(principal=command.principal, role=command.role))
    return {}


@declare.command("role.revoke", who=ADMIN, returns=Done)
def revoke_role(unit: Unit, command: RevokeRole) -> Reply:
    if command.role == "admin" and unit.access.admins() == [command.principal]:
        message = f"{command.principal} is the last admin; make another first"
        raise TasktrailError("conflict", message, "principal")
    if command.role in unit.access.roles_of(command.principal):
        unit.emit(access.STREAM, RoleRevoked(principal=command.principal, role=command.role))
    return {}


@declare.command("team.add_member", who=ADMIN, returns=Done)
def add_member(unit: Unit, command: AddMember) -> Reply:
    if command.team not in unit.access.teams_of(command.principal):
        unit.emit(access.STREAM, MemberAdded(principal=command.principal, team=command.team))
    return {}


@declare.command("team.remove_member", who=ADMIN, returns=Done)
def remove_member(unit: Unit, command: RemoveMember) -> Reply:
    if command.team in unit.access.teams_of(command.principal):
        removed = MemberRemoved(principal=command.principal, team=command.team)
        unit.emit(access.STREAM, removed)
    return {}
