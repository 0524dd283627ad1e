"""Values and bytes that a careless or hostile caller might send."""

import orjson
from orjson import Fragment

_NUMBERS = [0, 1, -1, 2, 1000, 2**31, 2**53, 2**63 - 1, 2**63, -(2**63), 0.5, 1e-320, 1e308, 3e9]
_UNREADABLE = [b"1e999", b"-0.0", b"1" + b"0" * 30, b'"\\ud800"', b"NaN", b'{"a":1,"a":2}']
_TEXTS = [
    *("", " ", "\0", "a\0b", "a/b", "/", "-", "a-b-c", "%", "_", "'\"\\", "\n", "{0}", "%s", "."),
    *("é", "İ", "²", "٣", "\uffff", "😀" * 512, "x" * 512, "x" * 513, "x" * 40_000, "A" * 43),
    *("0", "-1", "9" * 19, "9" * 400, "0" * 64, "1.5", "0:0", "seal", "access", "job/"),
    *("team:", "team:ops", "personal", "@engine", "tool:", "tool:t", "tool:t@alice", "offline:h"),
    *("*", "none", "h", "t", "_t:", "$use", "functioncall", "error", "files", "tooldefinition"),
    *("sum", "mean", "min", "in", "lt", "ne", "position", "tags", "paused", "yearly", "minutely"),
]
_TIMES = [
    *("0001-01-01", "0001-01-01T00:00:00+23:59", "1969-12-31T23:59:59Z", "1970-01-01T00:00:00Z"),
    *("9999-12-31", "9999-12-31T23:59:59-23:59", "9998-12-31T23:59:59Z", "2027-02-30", "24:00"),
    *("2027-03-28T02:30:00", "2027-W01-1", "Pacific/Kiritimati", "Europe", "../UTC", "+25:00"),
    *("0 0 30 2 *", "*/0 * * * *", "0 0 L * 5#5", "* * * * *"),
]
_SHAPES = [
    *(None, True, False, [], {}, [[]], [None], [{}], [[{}]], {"": None}, {"\0": "\0"}, [1] * 1001),
    *({"$ref": "#"}, {"type": 1}, {"pattern": "("}, {"$use": 1}, {"$use": {"": "_t:"}}),
    *(Fragment(b"[" * depth + b"]" * depth) for depth in (99, 100, 250, 2000)),
]
VALUES = [*_NUMBERS, *map(Fragment, _UNREADABLE), *_TEXTS, *_TIMES, *_SHAPES]

BODIES = [
    *(b" ", b"{", b"null", b"[]", b"1", b'"a"', b"\0", b"\xff\xfe{\0}\0", b"{}{}", b"[" * 5000),
    *(b'{"\xff":1}', b'{"\\ud800":1}', b'{"":1}', b'{"x_blob":1}', b'{"stale_blob":[]}'),
]


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _replacement(rng, original, ids):
    """Usually a value of the original's type, since any other is refused by the first check."""
    if rng.random() < 0.3 or not isinstance(original, str | int | float):
        return rng.choice(VALUES)
    if isinstance(original, str):
        return rng.choice(_TIMES if original[:4].isdigit() else rng.choice([_TEXTS, _TEXTS, ids]))
    return rng.choice(_NUMBERS)


def mutated(rng, fields, names, ids):
    """The JSON of `fields` with one member changed, dropped, repeated or added from `names`."""
    fields = orjson.loads(orjson.dumps(fields))
    places = list(_places(fields))
    if not places or rng.random() < 0.35:
        fields[rng.choice(names)] = _replacement(rng, rng.choice([None, "", "2027", 1]), ids)
        return orjson.dumps(fields)
    holder, key = rng.choice(places)
    match rng.randrange(10):
        case 0:
            del holder[key]
        case 1:
            holder[key] = [holder[key]] * 2
        case 2 if isinstance(holder, dict):
            holder[rng.choice([*_TEXTS, f"{key}_blob"])] = holder.pop(key)
        case _:
            holder[key] = _replacement(rng, holder[key], ids)
    return orjson.dumps(fields)


def damaged(rng, body):
    start = rng.randrange(len(body))
    return body[:start] + rng.randbytes(rng.randrange(3)) + body[start + rng.choice([1, 9, 999]) :]
