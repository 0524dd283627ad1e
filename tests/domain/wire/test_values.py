import enum
import math
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from tasktrail.domain import limits
from tasktrail.domain.wire.canonical import canonical, fingerprint
from tasktrail.domain.wire.values import checked, parse_json
from tests.support.expecting import refused


def json_values(integers):
    leaves = (
        st.none()
        | st.booleans()
        | integers
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text()
    )
    return st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12
    )


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"b": [], "a": {"d": None, "c": True}}, '{"a":{"c":true,"d":null},"b":[]}'),
        (
            [1.0, -0.0, 0.5, 1e20, 1e21, 1e-6, 1e-7],
            "[1,0,0.5,100000000000000000000,1e+21,0.000001,1e-7]",
        ),
        (
            [2**53 + 1, 2**64 - 1, -(2**63), 2.5],
            "[9007199254740993,18446744073709551615,-9223372036854775808,2.5]",
        ),
        ({"\uff5e": 1, "\U0001f600": 2, "z": 3}, '{"z":3,"\U0001f600":2,"\uff5e":1}'),
        ('\0\x1f\n"\\/\x7fé', '"\\u0000\\u001f\\n\\"\\\\/\x7fé"'),
        (3.0, "3"),
    ],
)
def test_canonical_json_is_pinned(value, text):
    assert canonical(value).decode() == text


@given(json_values(st.integers(-(2**53) + 1, 2**53 - 1)))
def test_canonical_json_is_rfc_8785_wherever_that_is_defined(value):
    assert canonical(value) == rfc8785.dumps(value)


@given(json_values(st.integers(-(2**63), 2**64 - 1)))
def test_an_accepted_value_comes_back_exactly(value):
    assert repr(orjson.loads(orjson.dumps(checked(parse_json(orjson.dumps(value)), "v")))) == repr(
        value
    )


def test_values_that_python_calls_equal_differ_when_json_does():
    assert len({fingerprint(value) for value in (1, True, "1", [1], 0, False, None)}) == 7


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def endless():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("make", "code", "field", "saying"),
    [
        (lambda: {"a": [0, math.nan]}, "invalid", "v.a[1]", "nan"),
        (lambda: [-math.inf], "invalid", "v[0]", "inf"),
        (lambda: {"n": 2**64}, "invalid", "v.n", "64 bits"),
        (lambda: -(2**63) - 1, "invalid", "v", "64 bits"),
        (lambda: {"t": "\ud83d"}, "invalid", "v.t", "surrogate"),
        (lambda: {"\udc00": 1}, "invalid", "v.\\udc00", "surrogate"),
        (lambda: {1: 1}, "invalid", "v.1", "not a string"),
        (lambda: {"s": {1}}, "invalid", "v.s", "set"),
        (lambda: b"bytes", "invalid", "v", "bytes"),
        (lambda: nested(limits.NESTING + 1), "too_large", None, "nested"),
        (endless, "too_large", None, "nested"),
        (lambda: "x" * (limits.VALUE_BYTES - 1), "too_large", "v", "8 MiB"),
        (lambda: [["x" * limits.MIB] * 10**4] * 10**4, "too_large", None, "8 MiB"),
    ],
)
def test_what_json_cannot_carry_exactly_is_refused_with_its_path(make, code, field, saying):
    with refused(code, saying, field=field):
        checked(make(), "v")


def test_values_at_the_limits_pass():
    for value in (nested(limits.NESTING), "x" * (limits.VALUE_BYTES - 2), 2**64 - 1, -(2**63)):
        assert checked(value, "v") == value


def test_python_types_with_one_obvious_json_form_are_converted():
    @dataclass
    class Point:
        x: tuple

    colour = enum.Enum("Colour", {"RED": "red"})
    value = OrderedDict(p=Point((1, 2)), c=colour.RED, t=datetime(2026, 1, 2, tzinfo=UTC))
    assert checked(value, "v") == {"p": {"x": [1, 2]}, "c": "red", "t": "2026-01-02T00:00:00Z"}
