"""Finding one request in an extract, by the id of a job or a node."""

import orjson

from tasktrail.adapters.store.exports.extract_requests import Requests
from tasktrail.domain.log import chain
from tasktrail.domain.log.reader import Row
from tasktrail.domain.trees import node
from tasktrail.domain.wire.errors import TasktrailError, shorten


class RequestFinder:
    """`subject` is a job, a model call or a node of its reply. With a tree, it may be a prefix."""

    def __init__(self, subject: str, tree_id: str | None) -> None:
        self.requests = Requests()
        self._subject = subject
        self._tree_id = tree_id
        self._tree_ids = dict.fromkeys([tree_id] if tree_id else [])
        self._node_ids: set[str] = set()
        self._job_ids = [subject]

    def add(self, row: Row) -> None:
        _, stream, _, _, state = row
        kind, _, rest = stream.partition("/")
        tree_id, _, node_id = rest.partition("/")
        if kind not in ("tree", "node") or self._tree_id not in (None, tree_id):
            return
        self._tree_ids[tree_id] = None
        is_named = node_id.startswith(self._subject) if self._tree_id else node_id == self._subject
        if kind == "node" and is_named:
            self._node_ids.add(node_id)
            parent_id = orjson.loads(chain.stored_body(state))["node"].get("parentID")
            self._job_ids += [node.job_id_of(tree_id, one) for one in (node_id, parent_id) if one]

    def find(self, number: int | None) -> bytes:
        """Call this once the whole extract has been read. By default it gives the last request."""
        subject = shorten(self._subject)
        if len(self._node_ids) > 1:
            message = f"{len(self._node_ids)} nodes begin with {subject!r}; give more of it"
            raise TasktrailError("invalid", message)
        last_of_job = {
            claim.job_id: position
            for position, claim in self.requests.claims.items()
            if claim.was_sent and number in (None, claim.number)
        }
        # A call's node may be older than the extract's first event.
        calls = [node.job_id_of(tree_id, self._subject) for tree_id in self._tree_ids]
        for job_id in (*self._job_ids, *calls):
            if job_id in last_of_job:
                return self._body(last_of_job[job_id])
        which = "no request" if number is None else f"no request {number}"
        raise TasktrailError("not_found", f"the extract has {which} of a job or node {subject!r}")

    def _body(self, position: int) -> bytes:
        if not self.requests.has(position):
            message = f"the extract lacks parts of the request at position {position}; export again"
            raise TasktrailError("not_found", message)
        try:
            return self.requests.body(position)
        except ValueError as error:
            raise TasktrailError("conflict", str(error), reason="digest_mismatch") from None
