"""From drafts to nodes: links, times and ids. Nothing here looks at a stored tree."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tasktrail.domain.trees.drafts import Draft, Path, refusal
from tasktrail.domain.trees.ids import content_ref, node_id


class Linked(NamedTuple):
    """A complete node that is not appended yet, with its path in the request."""

    where: Path
    node: Draft


class Linker:
    """Links the chains of one request. All of them begin at the same place."""

    def __init__(self, now_ms: int, exists: Callable[[str], bool] = lambda _: False) -> None:
        self._now_ms = now_ms
        self._exists = exists
        self._given: set[str] = set()
        self._raised_to: dict[str, int] = {}

    def chain(
        self, drafts: Iterable[tuple[Path, Draft]], parent_id: str | None, prior_id: str | None
    ) -> list[Linked]:
        chain: list[Linked] = []
        for where, draft in drafts:
            node = self.node(where, _with_links(where, draft, parent_id, prior_id), not chain)
            chain.append(Linked(where, node))
            prior_id = node["id"]
        return chain

    def node(self, where: Path, draft: Draft, may_exist: bool = False) -> Draft:
        """Give a draft its time and id. If that id is taken, raise the time until it is free.

        `may_exist` also looks for the id in the tree. Only a chain's first node needs that, since
        the others link to a node that is new.
        """

        def is_taken(found: str) -> bool:
            return found in self._given or (may_exist and self._exists(found))

        # An id or a signature also covers `created_at`, so such a draft must not be given one.
        pinned = "id" in draft or "sig" in draft
        node = dict(draft) if pinned else {"created_at": self._now_ms, **draft}
        reference = content_ref(node["content"])
        found = wanted = node_id(node, reference)
        if node.get("id", found) != found:
            problem = f"does not match the node, whose id with its links in place is {found}"
            raise refusal((*where, "id"), problem, "id_mismatch")
        if pinned and is_taken(found):
            raise refusal(where, f"is node {found} a second time", "duplicate_node", "conflict")
        while is_taken(found):
            node["created_at"] = self._raised_to.get(wanted, node["created_at"]) + 1
            self._raised_to[wanted] = node["created_at"]
            found = node_id(node, reference)
        self._given.add(found)
        return {"id": found, **node}


def _with_links(where: Path, draft: Draft, parent_id: str | None, prior_id: str | None) -> Draft:
    links = {"parentID": parent_id, "priorID": prior_id}
    for name, link in links.items():
        if draft.get(name, link) != link:
            has = f"its {name} is {link}" if link else f"it has no {name}"
            raise refusal((*where, name), f"is {draft[name]}, but in this place {has}", "bad_link")
    return draft | {name: link for name, link in links.items() if link}


class ImportLinker:
    """Links the drafts of an import. Each stage can be done a part at a time, in this order."""

    def __init__(self, now_ms: int) -> None:
        self.nodes: list[Linked] = []
        self._linker = Linker(now_ms)
        self._by_id: dict[str, Draft] = {}
        self._followers: dict[str | None, list[int]] = defaultdict(list)
        self._newest: dict[str | None, str] = {}
        self._heads: Counter[str | None] = Counter()

    def link(self, drafts: Iterable[Draft]) -> None:
        """A draft with neither an id nor a link follows the one before it."""
        for number, draft in enumerate(drafts, len(self.nodes)):
            where = ("tasks", number)
            if self.nodes and draft.keys().isdisjoint(("id", "sig", "parentID", "priorID")):
                before = self.nodes[-1].node
                draft = _with_links(where, draft, before.get("parentID"), before["id"])
            node = self._linker.node(where, draft)
            self.nodes.append(Linked(where, node))
            self._by_id[node["id"]] = node
            self._followers[node.get("priorID") or node.get("parentID")].append(number)

    def check_links(self, nodes: Iterable[Linked]) -> None:
        for where, node in nodes:
            _require_sound_links(where, node, self._by_id)

    def in_order(self) -> Iterator[Linked]:
        """Each node follows those that it links to. Otherwise they keep their order."""
        # An id covers its links, so they cannot form a cycle, and every node is reached.
        ready = self._followers[None]
        while ready:
            _, node = linked = self.nodes[heapq.heappop(ready)]
            for number in self._followers.get(node["id"], ()):
                heapq.heappush(ready, number)
            self._newest[node.get("parentID")] = node["id"]
            self._heads[node.get("parentID")] += "priorID" not in node
            yield linked

    def tip_path(self) -> list[str]:
        path = [self._newest[None]]
        while self._heads[path[-1]] == 1:
            path.append(self._newest[path[-1]])
        return path


def _require_sound_links(where: Path, node: Draft, by_id: dict[str, Draft]) -> None:
    for name in ("parentID", "priorID"):
        if name in node and node[name] not in by_id:
            raise refusal((*where, name), f"names {node[name]}, which is not here", "bad_link")
    if "parentID" in node and by_id[node["parentID"]]["content"]["type"] != "functioncall":
        raise refusal((*where, "parentID"), "names a node that is not a functioncall", "bad_link")
    if "priorID" in node and by_id[node["priorID"]].get("parentID") != node.get("parentID"):
        raise refusal((*where, "priorID"), "names a node with another parent", "bad_link")
