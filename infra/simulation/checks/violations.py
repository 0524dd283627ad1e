"""The name of each check, and the exception that carries the name when a check fails."""

from collections import Counter
from collections.abc import Hashable, Iterable

from tasktrail.domain.log.events import Event

NO_CRASH = "nothing crashes by itself"
NOTHING_LOST = "nothing acknowledged is lost"
ONCE = "a command takes effect once"
ONE_END = "one end for each job"
ONE_STEP_RESULT = "one result for each step"
ONE_CALL_RESULT = "one result for each call"
IN_ORDER = "calls run in order"
ONE_RUN = "one run for each slot"
KEPT = "a retry keeps the completed steps"
SAME_VERSION = "a job stays with its version"
WITHIN_LIMITS = "no limit is exceeded"
WITHIN_RATE = "no rate limit is exceeded"
NOT_EARLY = "no job starts before its time"
MERGED = "like spawns merge, within their longest delay"
NOTHING_STUCK = "nothing is stuck"
REBUILT = "rebuilt equals live"
PROJECTED = "the projections follow from the log"
CHAIN = "the chain verifies"
CAN_WAKE = "a waiting job has an open wait, and wakes when one resolves"
FULL_BACKOFF = "a job's backoff is not cut short"
READ_ONCE = "a signal is read at most once"
RIGHT_WAIT = "a signal answers a wait that it is for"
ABANDONED = "an abandoned call never runs or answers"
ALL_GOES = "nothing that is selected survives"
NOTHING_ELSE = "nothing else is forgotten"
HELD = "a hold keeps what it covers"
UNCHANGED = "what is not listed stays, to the byte"
NOT_AGAIN = "what is forgotten never runs again"


class Violation(Exception):
    def __init__(self, check: str, finding: object) -> None:
        super().__init__(f"{check}: {finding}")
        self.check = check


def require_none(check: str, what: str, found: Iterable[object]) -> None:
    if found := list(found):
        raise Violation(check, f"{what}: {found[:3]}")


def require_pairs(
    check: str, what: str, these: Iterable[Hashable], those: Iterable[Hashable]
) -> None:
    """Each item must occur exactly once in `these`, and exactly once in `those`."""
    one, other = Counter(these), Counter(those)
    require_none(check, what, (key for key in one | other if not one[key] == other[key] == 1))


def require_unique(check: str, what: str, keys: Iterable[Hashable]) -> None:
    require_none(check, what, (key for key, count in Counter(keys).items() if count > 1))


def subjects_of(events: Iterable[Event]) -> list[str]:
    return [event.subject for event in events]
