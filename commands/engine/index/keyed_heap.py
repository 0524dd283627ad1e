"""A priority queue whose entries can be moved or removed by key."""

import heapq


class KeyedHeap:
    """Lowest rank first. A removed entry stays in the heap until it surfaces or is swept."""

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
        """About `most` of the keys whose rank begins at or below `bound`, or all of them."""
        places = [0]
        for place in places:
            if (
                len(places) < 2 * most
                and place < len(self._heap)
                and self._heap[place][0][0] <= bound
            ):
                places += [2 * place + 1, 2 * place + 2]
        entries = (self._heap[place] for place in places if place < len(self._heap))
        return [key for rank, key in entries if rank[0] <= bound and self._ranks.get(key) == rank]

    def first(self) -> tuple[tuple[int, int], str] | None:
        while self._heap:
            rank, key = self._heap[0]
            if self._ranks.get(key) == rank:
                return rank, key
            heapq.heappop(self._heap)
        return None
