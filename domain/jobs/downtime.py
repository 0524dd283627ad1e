"""When the server was away or stalled. That time is not charged to any job's timeout."""

_KEPT_SPANS = 100


class Downtime:
    """The spans of downtime. `add` replaces the whole tuple, so other threads need no lock."""

    def __init__(self, serving_since: int) -> None:
        # Nothing is known of the time before this server started, so it all counts as downtime.
        self._spans: tuple[tuple[int, int], ...] = ((0, serving_since),)

    def add(self, start: int, end: int) -> None:
        *earlier, (last_start, last_end) = self._spans
        if start <= last_end:
            spans = (*earlier, (last_start, max(last_end, end)))
        else:
            spans = (*self._spans, (start, end))
        if len(spans) > _KEPT_SPANS:
            spans = ((0, spans[1][1]), *spans[2:])
        self._spans = spans

    def served(self, since: int, now: int) -> int:
        """Return for how long the server was up between `since` and `now`."""
        away = sum(max(0, min(end, now) - max(start, since)) for start, end in self._spans)
        return max(0, now - since - away)
