"""Supplying the requests that an extract's events cannot rebuild by themselves.

Such a request copies from one outside the extract, or is a recipe of format 1, which needs nodes,
tools and files. It is rebuilt from the whole log, and only its own bytes go into the extract. So
nothing shows of a source or of a shared file but what the model was sent.
"""

import base64
import hashlib
from collections.abc import Callable

from tasktrail.adapters.store.exports.extract_requests import (
    Claim,
    NewBlobs,
    Requests,
    claim_in,
    sources_of,
)
from tasktrail.adapters.store.log import EventLog
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import job
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.log.reader import Row
from tasktrail.domain.trees.node import called_at
from tasktrail.domain.usage.requests import Piece, difference
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.usage.requests import GetRequest, get_request

RecipeReader = Callable[[str], bytes | None]
"""Gives the request of format 1 that a job has sent, or None if it cannot be rebuilt."""

_AUDITOR = Caller("local", frozenset(), frozenset(["auditor"]))


class Supplier:
    def __init__(self, log: EventLog, requests: Requests, read_recipe: RecipeReader) -> None:
        self._log = log
        self._requests = requests
        self._read_recipe = read_recipe
        self._last_supplied: dict[str | None, int] = {}
        """Positions, by the id of the tree. Work outside a tree is under None."""

    def missing_body(self, row: Row, blobs: NewBlobs) -> bytes | None:
        """The event's request, if the extract lacks it and the log has it."""
        claim = claim_in(row)
        if claim is None or self._requests.own_pieces(claim, blobs) is not None:
            return None
        if claim.recorded:
            body = self._recorded(claim)
        else:
            body = self._read_recipe(claim.job_id) if self._tree_of(claim) else None
        if body is None or hashlib.sha256(body).hexdigest() != claim.digest:
            return None
        try:
            body.decode()
        except UnicodeDecodeError:
            return None
        return body

    def _recorded(self, claim: Claim) -> bytes | None:
        context = QueryContext(_AUDITOR, self._log, self._log.log_id, 0, 0)

        def part(number: int) -> tuple[bytes, int]:
            query = GetRequest(sent_by=claim.job_id, number=claim.number, part=number)
            found = get_request(context, query)
            return base64.b64decode(found["data"]), found["parts"]

        try:
            first, parts = part(0)
            return b"".join([first, *(part(number)[0] for number in range(1, parts))])
        except TasktrailError as error:
            if error.code != "not_found":
                raise
            return None

    def _tree_of(self, claim: Claim) -> str | None:
        for spawned in self._log.recall([(job.stream(claim.job_id), 1)]).values():
            if place := called_at(spawned.body_as(Spawned).origin):
                return place[0]
        return None

    def pieces_of(self, row: Row, body: bytes) -> list[Piece]:
        """The body as its difference from requests in the extract, which keeps its size linear."""
        requests, claim = self._requests, self._requests.claims[row[0]]
        tree_id = self._tree_of(claim)
        refs = sources_of(claim.recorded) if claim.recorded else []
        candidates = [*map(requests.positions.get, refs), self._last_supplied.get(tree_id)]
        sources = [position for position in dict.fromkeys(candidates) if position]
        self._last_supplied[tree_id] = row[0]
        pieces = difference(body, [requests.unchecked_body(position) for position in sources])
        return [one if isinstance(one, str) else [sources[one[0]], *one[1:]] for one in pieces]
