"""Cron expressions as people write them, and in the narrower form that cronsim reads."""

import re
from datetime import datetime
from functools import lru_cache
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

from tasktrail.domain import limits
from tasktrail.domain.wire.values import BadValue

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CYCLES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
"""The values that each of the five fields can take."""
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_DAY, _MONTH, _WEEKDAY = 2, 3, 4
_RANGE = re.compile(r"(\w+)-(\w+)(?:/([1-9][0-9]?))?")
_FIVE_FIELDS = "five fields: minute, hour, day, month and weekday, as in 0 9 * * 1-5"


def ticks(expression: str, after: datetime) -> CronSim:
    return CronSim(" ".join(_plain_fields(expression)), after)


@lru_cache(maxsize=256)
def checked(text: str) -> str:
    """Validate an expression, and return it in the form in which it is stored."""
    fields = text.upper().split()
    expression = " ".join(fields)
    if expression.startswith("@"):
        expression = expression.lower()
        if expression not in _SHORTHANDS:
            raise BadValue(f"is {text!r}; the shorthands are {', '.join(_SHORTHANDS)}")
    elif len(fields) == 6:
        problem = "has six fields, which is ambiguous: the first may be seconds, or the last a year"
        raise BadValue(f"{problem}; write {_FIVE_FIELDS}")
    elif len(fields) != 5:
        raise BadValue(f"needs {_FIVE_FIELDS}")
    start = datetime(2000, 1, 1)
    try:
        ticks(expression, start)
        days = CronSim(" ".join(["0", "0", *_plain_fields(expression)[_DAY:]]), start)
        years = [start.year, *(day.year for day in islice(days, 3))]
    except CronSimError as error:
        raise BadValue(f"is {text!r}, which has a {str(error).lower()}") from None
    # The writer searches for the next match day by day, so a very rare one would stall it.
    gaps = [later - earlier for earlier, later in pairwise(years)]
    if not gaps or max(gaps) > limits.CRON_GAP_YEARS:
        raise BadValue(f"is {text!r}, which matches no date for {limits.CRON_GAP_YEARS} years")
    return expression


@lru_cache(maxsize=256)
def _plain_fields(expression: str) -> tuple[str, ...]:
    plain = []
    for place, field in enumerate(_SHORTHANDS.get(expression, expression).split()):
        if field == "?" and place in (_DAY, _WEEKDAY):
            plain.append("*")
        else:
            plain.append(",".join(_unwrapped(term, place) for term in field.split(",")))
    return tuple(plain)


def _unwrapped(term: str, place: int) -> str:
    """Rewrite a range that wraps around, such as SAT-SUN or 22-2, as a list of values."""
    if not (parts := _RANGE.fullmatch(term)):
        return term
    first = _number(parts[1], place)
    last = _number(parts[2], place)
    if first is None or last is None or first <= last:
        return term
    cycle = _CYCLES[place]
    values = [*range(first, cycle.stop), *range(cycle.start, last + 1)]
    return ",".join(map(str, values[:: int(parts[3] or 1)]))


def _number(word: str, place: int) -> int | None:
    """Return the number that a word stands for, or None if it is invalid in this field."""
    cycle = _CYCLES[place]
    names = {_MONTH: _MONTHS, _WEEKDAY: _WEEKDAYS}.get(place, ())
    if word in names:
        return cycle[names.index(word)]
    highest = 7 if place == _WEEKDAY else cycle[-1]  # Sunday is both 0 and 7.
    return int(word) if word.isdecimal() and cycle.start <= int(word) <= highest else None
