"""The queries on contacts."""

import orjson

from tasktrail.domain.access.who import ANY_READER, READER
from tasktrail.domain.jobs.views import View
from tasktrail.domain.tasks import contacts, views
from tasktrail.domain.tasks.definition import ContactId
from tasktrail.domain.wire.messages import Destination, Leased, ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.engine.words import words
from tasktrail.projections.tasks.tasks import Tasks


class GetContact(Leased):
    """One contact of the caller, or of a team."""

    contact_id: ContactId
    destination: Destination | None = None


class ListContacts(ListQuery, Leased):
    """The contacts of the caller and its teams. `text` is part of an id, a name or an address."""

    text: Name | None = None
    destination: Destination | None = None


@declare.query("contact.get", who=READER, returns=views.ContactInfo, reads=[Tasks])
def get_contact(context: QueryContext, query: GetContact) -> View:
    table = context.projection(Tasks).contacts
    owner = context.caller.owner_for(query.destination)
    row = context.connection.execute(table.select().filter_by(id=f"{owner}/{query.contact_id}"))
    if (found := row.first()) and found.contact:
        return dict(orjson.loads(found.contact))
    raise contacts.no_such_contact(query.contact_id)


@declare.query("contact.list", who=ANY_READER, returns=Page[views.ContactInfo], reads=[Tasks])
def list_contacts(context: QueryContext, query: ListContacts) -> View:
    table = context.projection(Tasks).contacts
    caller = context.caller
    owners = [caller.owner_for(query.destination)] if query.destination else sorted(caller.parties)
    has_words = table.c.words.contains(words(query.text), autoescape=True)
    wanted = table.select().where(table.c.owner.in_(owners), has_words)
    found = context.scan(wanted, table.c.position, numeric_cursor(query.cursor))
    return page(((row.position, orjson.loads(row.contact)) for row in found), query.limit)
