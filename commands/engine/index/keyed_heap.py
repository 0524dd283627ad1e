"""A priority queue whose entries can be moved or removed by key."""

import heapq


class KeyedHeap:
    """The lowest rank comes first.

    Removing an entry only marks it as stale. Stale entries are dropped when they reach the top, or
    all at once when they outnumber the others.
    """

    def __init__(self) -> None:
        self._ranks: dict[str, tuple[int, int]] = {}
        self._heap: list[tuple[tuple[int, int], str]] = []

    def __len__(self) -> int:
        return len(self._ranks)

    def set(self, key: str, rank: tuple[int, int]) -> None:
        if self._ranks.get(key) == rank:
            return
        self._ranks[key] = rank
        heapq.heappush(self._heap, (rank, key))
        if len(self._heap) > 2 * len(self._ranks) + 64:
            self._heap = sorted((rank, key) for key, rank in self._ranks.items())

    def discard(self, key: str) -> None:
        self._ranks.pop(key, None)

    def up_to(self, bound: int, most: int) -> list[str]:
        """The keys whose rank starts with at most `bound`. It stops at roughly `most` keys."""
        # Walk down the heap's array, where the children of place p are at 2p + 1 and 2p + 2.
        keys, places = [], [0]
        for place in places:
            if place >= len(self._heap):
                continue
            rank, key = self._heap[place]
            if rank[0] > bound:
                continue
            if self._ranks.get(key) == rank:
                keys.append(key)
            if len(places) < 2 * most:
                places += [2 * place + 1, 2 * place + 2]
        return keys

    def first(self) -> tuple[tuple[int, int], str] | None:
        while self._heap:
            rank, key = self._heap[0]
            if self._ranks.get(key) == rank:
                return rank, key
            heapq.heappop(self._heap)
        return None
