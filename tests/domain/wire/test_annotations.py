"""A typed value comes back equal and matches its schemas, or it is refused with advice."""

import dataclasses
import enum
import itertools
import math
import re
import typing
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypeVar
from uuid import UUID

import orjson
import pydantic
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    AnyUrl,
    Base64Bytes,
    Base64Str,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    PlainSerializer,
    RootModel,
    Secret,
    SecretStr,
    computed_field,
    create_model,
    field_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel

from tasktrail.domain.wire import schemas
from tasktrail.domain.wire.annotations import Codec, codec_of
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.values import checked
from tests.support.expecting import refused

T = TypeVar("T")
NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
Stamp = Annotated[datetime, PlainSerializer(datetime.timestamp, float, when_used="json")]


def model(config=None, /, **fields):
    return create_model("Made", __config__=config, **fields)


class Size(enum.IntEnum):
    SMALL = 1
    LARGE = 2


class Floor(enum.Enum):
    TOP = 9


class Colour(enum.Enum):
    RED = "red"


class Aliased(BaseModel, extra="forbid"):
    dry_run: bool = Field(False, validation_alias="dryRun")
    city: str = Field(validation_alias=AliasPath("address", "city"))
    user: int = Field(0, validation_alias=AliasPath("user", "id"))
    count: int = Field(validation_alias=AliasChoices("n", "number"))
    note: str = Field(serialization_alias="Note (long)")


ALIASED = Aliased(dryRun=True, address={"city": "Oslo"}, user={"id": 7}, n=2, note="x")


class Computed(BaseModel, extra="forbid", strict=True):
    at: datetime
    sides: tuple[int, int]

    @computed_field(alias="Area")
    def area(self) -> int:
        return math.prod(self.sides)

    @model_validator(mode="after")
    def unchanged(self):
        return self


class Open(BaseModel, extra="allow"):
    @computed_field
    def one(self) -> int:
        return 1


@pydantic.dataclasses.dataclass(config=ConfigDict(extra="forbid"))
class Square:
    side: int = Field(alias="Side")

    @computed_field
    def area(self) -> int:
        return self.side**2


@dataclasses.dataclass
class Stock:
    shelves: dict[int, set[str]]
    spare: Annotated[int, Field(validation_alias="Spare")] = 0


class Camel(BaseModel, alias_generator=AliasGenerator(serialization_alias=to_camel)):
    pass


class Cat(Camel):
    pet_type: Literal["cat"] = "cat"


class Dog(Camel):
    pet_type: Literal["dog"] = "dog"


class Page(BaseModel, Generic[T]):
    items: list[T]


class Frozen(BaseModel, frozen=True):
    number: int


class Tree(BaseModel):
    leaf_count: int = Field(0, validation_alias="leaves")
    branches: dict[int, "Tree"] = {}


class Folder(typing.TypedDict, Generic[T]):
    content: T
    inner: NotRequired["list[Folder[T]]"]


class Options(typing.TypedDict, total=False):
    dry_run: Annotated[bool, Field(alias="dryRun")]
    days: set[date]


@dataclasses.dataclass
class Plan:
    options: Options


class Point(NamedTuple):
    x: int
    tags: frozenset[str]


class Revealed(BaseModel):
    token: SecretStr

    @field_serializer("token", when_used="json")
    def reveal(self, token):
        return token.get_secret_value()


class ByName(BaseModel, validate_by_alias=False, validate_by_name=True):
    first: int = Field(0, alias="First")


class Prepared(BaseModel):
    dry_run: bool = Field(False, validation_alias="dryRun")

    @model_validator(mode="before")
    @classmethod
    def unchanged(cls, data):
        return data


def holding(annotation, value, config=None):
    return model(config, held=annotation)(held=value)


INSTANCES = {
    "aliases": ALIASED,
    "computed and strict": Computed(at=NOON, sides=(2, 3)),
    "computed and open": Open(more=2),
    "pydantic dataclass": Square(Side=3),
    "dataclass": Stock({1: {"b", "a"}}, 4),
    "tagged union": holding(Annotated[Cat | Dog, Field(discriminator="pet_type")], Dog()),
    "union": holding(list[Cat | Dog | Aliased], [Dog(), ALIASED, Cat()]),
    "generic": Page[dict[int, bytes]](items=[{1: b"a"}]),
    "recursive": Tree(branches={1: Tree(leaves=2)}),
    "root": RootModel[dict[Size, Aliased]]({Size.LARGE: ALIASED}),
    "set of models": holding(set[Frozen], {Frozen(number=2), Frozen(number=1)}),
    "json": holding(Json[dict[int, Tree]], '{"1": {"leaves": 2}}'),
    "json of anything": holding(Json, '"text"'),
    "json-only serializer": holding(tuple[Stamp, bytes], (NOON, b"")),
    "json-only serializer alone": holding(Stamp, NOON),
    "base64": holding(tuple[Base64Bytes, Base64Str], ("/wA=", "aGk=")),
    "base64 by config": holding(
        bytes, b"\xff", ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    ),
    "strict keys": holding(dict[int, set[int]], {1: {2}}, ConfigDict(strict=True)),
    "seconds": holding(timedelta, timedelta(seconds=1.5), ConfigDict(ser_json_timedelta="float")),
    "decimal": holding(list[Decimal], ["1E+3", "-0.10", "1e-30"]),
    "others": holding(
        tuple[IPv6Network, Path, AnyUrl, re.Pattern, deque[int], Sequence[set[int]], complex],
        ("::/64", "/a", "http://a.example/", "a+", [1], [{1}], 1j),
    ),
    "revealed secret": Revealed(token="key"),
    "default left out": holding((int | None, Field(None, exclude_if=lambda n: n is None)), None),
    "numbered keys": holding(
        dict[Floor, dict[Literal[1, 2], Floor]],
        {Floor.TOP: {2: Floor.TOP}},
        ConfigDict(strict=True),
    ),
    "by name": ByName(first=1),
    "before validator": Prepared(dryRun=True),
    "typed dict in a dataclass": Plan({"dry_run": True, "days": {date(2026, 1, 2)}}),
}
VALUES = {name: (type(one), one) for name, one in INSTANCES.items()} | {
    "keys": (dict[Colour, dict[int, str]], {Colour.RED: {1: "a"}}),
    "generic typed dict": (Folder[set[int]], {"content": {1}, "inner": [{"content": {2}}]}),
    "aliased typed dict": (Options, {"dry_run": True}),
    "named tuple": (Point, Point(1, frozenset("ab"))),
    "bare base64": (Base64Str, "aGk="),
    "bare serializer": (list[Stamp], [NOON]),
    "unparametrized": (Page[set[int]], Page(items=[{1}])),
    "none": (None, None),
}


def matches(schema, written):
    return schemas.violation(orjson.dumps(schema), orjson.dumps(written), "v") is None


def assert_comes_back(annotation, value):
    codec = codec_of(annotation)
    written = codec.write(value, "v")
    assert codec.read(written, "v") == value
    assert matches(codec.output_schema(), written)
    assert matches(codec.input_schema(), written)
    assert Codec(annotation, is_read=False).write(value, "v") == written


def assert_comes_back_with_no_annotation(instance):
    codec, written = codec_of(type(instance)), checked([instance], "v")[0]
    assert codec.read(written, "v") == instance
    assert matches(codec.input_schema(), written)


@pytest.mark.parametrize("name", VALUES)
def test_a_value_comes_back_equal_and_matches_its_schemas(name):
    assert_comes_back(*VALUES[name])


@pytest.mark.parametrize("name", INSTANCES)
def test_an_instance_needs_no_annotation_to_be_written(name):
    assert_comes_back_with_no_annotation(INSTANCES[name])


KEYS = [
    (int, st.integers(-(2**63), 2**64 - 1)),
    (str, st.text(max_size=3)),
    (Size, st.sampled_from(Size)),
    (UUID, st.uuids()),
    (date, st.dates()),
    (IPv4Address, st.ip_addresses(v=4)),
]
LEAVES = [
    *KEYS,
    (bool, st.booleans()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (bytes, st.text(max_size=3).map(str.encode)),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (timedelta, st.timedeltas(timedelta(days=-9999), timedelta(days=9999))),
    (datetime, st.datetimes(timezones=st.sampled_from([None, UTC]))),
]
ALIASES = [
    {},
    {"alias": "A"},
    {"validation_alias": "A"},
    {"serialization_alias": "B"},
    {"validation_alias": AliasPath("A", 0), "serialization_alias": "B"},
]


@st.composite
def typed_values(draw, depth=3):
    """An annotation, and a strategy for its values."""
    shape = draw(st.sampled_from(["model", "dataclass", "dict", "list", "optional", "set", "leaf"]))
    if depth == 0 or shape == "leaf":
        return draw(st.sampled_from(LEAVES))
    key, keys = draw(st.sampled_from(KEYS))
    if shape == "set":
        return set[key], st.sets(keys, max_size=3)
    inner, values = draw(typed_values(depth - 1))
    if shape == "dict":
        return dict[key, inner], st.dictionaries(keys, values, max_size=2)
    if shape == "list":
        return list[inner], st.lists(values, max_size=2)
    if shape == "optional":
        return inner | None, values | st.none()
    field = Annotated[inner, Field(**draw(st.sampled_from(ALIASES)))]
    if shape == "dataclass":
        kind = dataclasses.make_dataclass("Made", [("held", field)])
        return kind, values.map(kind)
    extra = draw(st.sampled_from(["forbid", "ignore", "allow"]))
    kind = model(ConfigDict(extra=extra, strict=draw(st.booleans())), held=field)
    return kind, values.map(
        lambda value: kind.model_validate({"held": value}, by_name=True, by_alias=False)
    )


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(typed_values(), st.data())
def test_any_nesting_of_types_comes_back_equal(typed, data):
    annotation, values = typed
    value = data.draw(values)
    assert_comes_back(annotation, value)
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        assert_comes_back_with_no_annotation(value)


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("aliases", {"dry_run": True, "city": "Oslo", "user": 7, "count": 2, "Note (long)": "x"}),
        ("computed and strict", {"at": "2026-01-02T12:00:00Z", "sides": [2, 3], "Area": 6}),
        ("pydantic dataclass", {"side": 3}),
        ("json-only serializer alone", {"held": "2026-01-02T12:00:00Z"}),
        ("seconds", {"held": "PT1.5S"}),
    ],
)
def test_the_json_that_stored_fingerprints_were_made_of_stays(name, written):
    assert checked(INSTANCES[name], "v") == written


def test_a_set_is_written_in_one_order_in_every_process():
    letters = list("abcdefghijklmnop")
    inner = holding(set[str], set(letters))
    outer = holding(tuple[frozenset[int], Any], ({10, 9, -1}, inner))
    assert checked(outer, "v") == {"held": [[-1, 9, 10], {"held": letters}]}


def test_what_people_type_is_read_and_each_field_is_shown_once():
    codec = codec_of(Aliased)
    schema = codec.input_schema()
    typed = {"dryRun": True, "address": {"city": "Oslo"}, "user": {"id": 7}, "note": "x"}
    assert matches(schema, typed | {"number": 2})
    assert codec.read(typed | {"number": 2}, "v") == ALIASED
    assert list(schema["properties"]) == ["dryRun", "city", "user", "n", "note"]
    assert not {"anyOf", "allOf", "oneOf"} & set(schema)
    for wrong in ({}, typed | {"number": "two"}, typed | {"n": 2, "unknown": 1}):
        assert not matches(schema, wrong)
        with refused("invalid"):
            codec.read(wrong, "v")


def test_the_users_class_is_left_as_it_was():
    assert codec_of(Prepared).read({"dry_run": True}, "v").dry_run
    assert not Prepared.model_validate({"dry_run": True}).dry_run


def test_plain_json_is_taken_for_the_type_that_it_spells():
    codec = codec_of(Page[date])
    written = codec.write({"items": ["2026-01-02"]}, "v")
    assert codec.read(written, "v") == Page[date](items=[date(2026, 1, 2)])


def test_the_order_of_a_union_is_not_lost_in_the_cache():
    assert type(codec_of(Decimal | Path).read("1", "v")) is not type(
        codec_of(Path | Decimal).read("1", "v")
    )


class Larger(Frozen):
    more: int = 1


def test_an_output_keeps_a_subclasss_fields_and_may_exclude_some():
    assert Codec(Frozen, is_read=False).write(Larger(number=2), "v") == {"number": 2, "more": 1}
    more = create_model("More", __base__=Computed, more=(int, 1))(at=NOON, sides=(1, 1))
    assert Codec(Computed, is_read=False).write(more, "v")["more"] == 1
    kind = model(shown=set[int], hidden=(SecretStr, Field("", exclude=True)))
    assert Codec(kind, is_read=False).write(kind(shown={1}, hidden="key"), "v") == {"shown": [1]}


@pytest.mark.parametrize(
    ("annotation", "value", "field", "saying"),
    [
        (dict[int, float], {1: math.nan}, "v.1", "nan"),
        (dict[int, float | None], {1: math.inf}, "v.1", "inf"),
        (dict[int, Any], {1: [math.nan]}, "v.1[0]", "nan"),
        (dict[int, int], {1: 2**64}, "v.1", "64 bits"),
        (dict[int, str], {1: "\ud800"}, None, "surrogate"),
        (dict[int, Any], {1: {2}}, "v.1", "set"),
        (dict[int, Any], {1: itertools.count()}, "v.1", "count"),
        (tuple[set[int], Json[list[float]]], ({1}, [math.nan]), None, ""),
        (bytes, b"\xff", "v", "Base64Bytes"),
        (dict[int | str, int], {1: 1, "1": 2}, "v", "come back"),
        (list[str | date], [date(2026, 1, 2)], "v[0]", "come back as str"),
        (Frozen, Larger(number=1), "v", "come back as Frozen"),
        (list[int], ["a"], "v[0]", "valid integer"),
        (Any, holding(SecretStr, "key"), "v.held", "SecretStr"),
        (Any, holding(Any, SecretStr("key")), "v.held", "SecretStr"),
        (Any, holding(Iterable[int], itertools.count()), "v.held", "Iterator"),
        (Any, holding(tuple[bytes, Iterable[int]], (b"", itertools.count())), "v.held[1]", ""),
        (Any, holding(tuple[bytes, float], (b"", math.nan)), "v.held[1]", "nan"),
        (Any, holding(bytes, b"a", ConfigDict(ser_json_bytes="base64")), "v.held", "another"),
    ],
)
def test_a_value_that_would_differ_is_refused_with_its_path(annotation, value, field, saying):
    with refused("invalid", saying, field=field):
        codec_of(annotation).write(value, "v")


def test_a_model_that_holds_itself_is_refused():
    endless = holding(tuple[bytes, list[Any]], (b"", []))
    endless.held[1].append(endless)
    with refused("too_large", "holds itself"):
        checked(endless, "v")


def test_deep_models_under_any_are_written_and_too_deep_ones_refused():
    kind = model(data=bytes, inner=Any)
    chain = [None]
    for _ in range(300):
        chain.append(kind(data=b"a", inner=chain[-1]))
    assert orjson.dumps(checked(chain[40], "v")).count(b'"a"') == 40
    with pytest.raises(TasktrailError):
        checked(chain[-1], "v")


class Connection:
    pass


class Twin(BaseModel):
    number: int


class Initialized(Prepared):
    def __init__(self, **fields):
        super().__init__(**fields)


@pytest.mark.parametrize(
    ("annotation", "saying"),
    [
        (SecretStr, "secret's name"),
        (list[model(key=Secret[int] | None)], "Made.key is a secret"),
        (model(note=(str, Field("", exclude=True))), "Made.note has exclude=True"),
        (model(n=(int, Field(0, exclude_if=lambda n: n < 0))), "Made.n has an exclude_if"),
        (dict[tuple[int, int], str], "list of pairs"),
        (dict[str, Connection], "Connection, which has no JSON form"),
        (model(ConfigDict(arbitrary_types_allowed=True), db=Connection), "Made.db is a Connection"),
        (int | Callable[[], int], "function"),
        (type[int], "class"),
        (Iterable[int], "Use a list"),
        (Iterator[int], "no JSON form"),
        (Frozen | Twin, "look the same"),
        (model(a=(int, Field(validation_alias="x")), b=(int, Field(alias="a"))), "read as b"),
        (Initialized, "model_post_init"),
        (list["Missing"], "Missing, which is not defined"),  # noqa: F821
    ],
)
def test_an_annotation_whose_values_would_differ_is_refused_with_advice(annotation, saying):
    with pytest.raises(TypeError, match=saying):
        codec_of(annotation)
