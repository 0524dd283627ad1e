"""A priority queue whose entries can be moved or removed by key."""

import heapq

Rank = tuple[int, int]
_Entry = tuple[Rank, str]


class KeyedHeap:
    """The lowest rank comes first.

    Removing an entry only marks it as stale. Stale entries are dropped when they reach the top.
    Once they outnumber the others, those others move to a new heap, a few with each change.
    """

    def __init__(self) -> None:
        self._ranks: dict[str, Rank] = {}
        self._heap: list[_Entry] = []
        self._old: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._ranks)

    def set(self, key: str, rank: Rank) -> None:
        if self._ranks.get(key) == rank:
            return
        self._ranks[key] = rank
        heapq.heappush(self._heap, (rank, key))
        if self._old:
            # A heap stays a heap when its last entries are taken.
            moved, self._old[-8:] = self._old[-8:], []
            for entry in moved:
                if self._ranks.get(entry[1]) is entry[0]:
                    heapq.heappush(self._heap, entry)
        elif len(self._heap) > 2 * len(self._ranks) + 64:
            self._heap, self._old = [], self._heap

    def discard(self, key: str) -> None:
        self._ranks.pop(key, None)

    def up_to(self, bound: int, most: int) -> list[str]:
        """The lowest `most` keys, or fewer, of those whose rank starts with at most `bound`."""
        # Walk down each heap's array, where the children of place p are at 2p + 1 and 2p + 2.
        keys: list[str] = []
        heaps = (self._heap, self._old)
        edge = sorted((heap[0], number, 0) for number, heap in enumerate(heaps) if heap)
        for _ in range(2 * most):
            if not edge or edge[0][0][0][0] > bound or len(keys) == most:
                break
            (rank, key), number, place = heapq.heappop(edge)
            if self._ranks.get(key) is rank:
                keys.append(key)
            for child in range(2 * place + 1, min(2 * place + 3, len(heaps[number]))):
                heapq.heappush(edge, (heaps[number][child], number, child))
        return keys

    def first(self) -> _Entry | None:
        first = self._top(self._heap)
        if self._old and (other := self._top(self._old)):
            return min(first, other) if first else other
        return first

    def _top(self, heap: list[_Entry]) -> _Entry | None:
        while heap:
            rank, key = heap[0]
            if self._ranks.get(key) is rank:
                return rank, key
            heapq.heappop(heap)
        return None
