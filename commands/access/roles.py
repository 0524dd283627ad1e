"""Roles and team memberships."""

from pydantic import BaseModel

from tasktrail.commands.engine.requests import Decision, Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.domain.access import access
from tasktrail.domain.access.callers import Role
from tasktrail.domain.access.events import MemberAdded, MemberRemoved, RoleGranted, RoleRevoked
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Done, Slug


class GrantRole(Command):
    """Give a principal a role. For admins."""

    principal: Slug
    role: Role


class RevokeRole(GrantRole):
    """Take a role away. For admins."""


class AddMember(Command):
    """Add a principal to a team, which exists while it has members. For admins."""

    team: Slug
    principal: Slug


class RemoveMember(AddMember):
    """Remove a principal from a team. For admins."""


class AppointFirstAdmin(BaseModel):
    """Sent by the server itself when it starts."""

    principal: Slug


def appoint_first_admin(unit: Unit, command: AppointFirstAdmin) -> Reply:
    if not unit.world.access.admins():
        unit.emit(access.STREAM, RoleGranted(principal=command.principal, role="admin"))
    return {}


class AppointWorker(BaseModel):
    """Sent by a server whose NATS has no logins, where anyone could take the role anyway."""


def appoint_worker(unit: Unit, command: AppointWorker) -> Reply:
    """Once an admin has said anything of that principal, a revocation too, it stands."""
    name, known = access.USUAL_WORKER, unit.world.access
    if not (name in known.roles or name in known.teams or known.tokens_of(name, unit.now)):
        unit.emit(access.STREAM, RoleGranted(principal=name, role="worker"))
    return {}


APPOINT_WORKER = Decision("serve", AppointWorker, Done, appoint_worker)


def grant_role(unit: Unit, command: GrantRole) -> Reply:
    unit.caller.require("admin", unit.command)
    if command.role not in unit.world.access.roles_of(command.principal):
        unit.emit(access.STREAM, RoleGranted(principal=command.principal, role=command.role))
    return {}


def revoke_role(unit: Unit, command: RevokeRole) -> Reply:
    unit.caller.require("admin", unit.command)
    if command.role == "admin" and unit.world.access.admins() == [command.principal]:
        message = f"{command.principal} is the last admin; make another first"
        raise TasktrailError("conflict", message, "principal")
    if command.role in unit.world.access.roles_of(command.principal):
        unit.emit(access.STREAM, RoleRevoked(principal=command.principal, role=command.role))
    return {}


def add_member(unit: Unit, command: AddMember) -> Reply:
    unit.caller.require("admin", unit.command)
    if command.team not in unit.world.access.teams_of(command.principal):
        unit.emit(access.STREAM, MemberAdded(principal=command.principal, team=command.team))
    return {}


def remove_member(unit: Unit, command: RemoveMember) -> Reply:
    unit.caller.require("admin", unit.command)
    if command.team in unit.world.access.teams_of(command.principal):
        removed = MemberRemoved(principal=command.principal, team=command.team)
        unit.emit(access.STREAM, removed)
    return {}
