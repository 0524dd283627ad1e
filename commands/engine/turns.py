"""The requests that wait for the writer. Each party has a line, and the lines take turns."""

import math
from collections import OrderedDict, deque
from itertools import count, islice

from tasktrail.commands.engine.requests import Request
from tasktrail.domain.log.events import ENGINE


class Turns:
    def __init__(self) -> None:
        self._lines: OrderedDict[str, deque[tuple[int, Request]]] = OrderedDict()
        self._arrivals = count()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, party: str, request: Request) -> None:
        if party not in self._lines:
            self._lines[party] = deque()
        self._lines[party].append((next(self._arrivals), request))
        self._size += 1

    def upcoming(self, most: int) -> list[tuple[str, Request]]:
        """The next requests, one from each line in turn. They stay until `served` is called."""
        # The server relies on it that a request of its own sees all that were queued before it.
        own = self._lines.get(ENGINE, deque())
        firsts = [line[0][0] for line in self._lines.values() if line is not own] if own else []
        oldest = min(firsts, default=math.inf)
        due = [waiting for waiting in own if waiting[0] < oldest]

        lines = deque(
            (party, iter(due if line is own else line))
            for party, line in islice(self._lines.items(), most + 1)
        )
        found: list[tuple[str, Request]] = []
        while lines and len(found) < most:
            party, line = turn = lines.popleft()
            if waiting := next(line, None):
                found.append((party, waiting[1]))
                lines.append(turn)
        rest = islice(own, len(due), len(due) + most - len(found))
        return found + [(ENGINE, request) for _, request in rest]

    def served(self, party: str) -> None:
        """Remove the party's first request, and send its line to the back."""
        line = self._lines[party]
        line.popleft()
        self._size -= 1
        if line:
            self._lines.move_to_end(party)
        else:
            del self._lines[party]
