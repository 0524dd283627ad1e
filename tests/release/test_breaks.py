"""The checker, on a small library that is edited in each of the ways that matter."""

import importlib.util
import sys
from itertools import count

import pytest

from infra.release import cli_surface, python_surface, wire_surface
from infra.release.breaks import breaks
from infra.release.changelog import Changelog, sample_entry
from infra.release.surface import from_text, to_text

PYTHON = """
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

__all__ = ["Client", "Failed", "Policy", "connect"]

class Failed(ValueError): ...

@dataclass
class Policy:
    tries: int = 3

@dataclass
class Receipt:
    number: int
    status: Literal["open", "paid"]

class Options(TypedDict, total=False):
    note: str

class Orders:
    async def place(
        self, item: str, count: int = 1, *, tags: list[str] | None = None, **more: Unpack[Options]
    ) -> Receipt: ...

    def follow(self, callback: Callable[[Receipt], None]) -> None: ...

class Client:
    def __init__(self, url: str) -> None:
        self.orders = Orders()
        self._url = url

def connect(url: str = "here") -> Client: ...
"""
PYTHON_BREAKS = [
    (', "connect"]', "]", "module library > connect is gone"),
    ("def place", "def put", "Orders > place is gone"),
    ("self.orders", "self._orders", "Client > orders is gone"),
    ("tags:", "labels:", "place > tags is gone"),
    ("note: str", "remark: str", "place > note is gone"),
    ("*, tags", "*, shop: str, tags", "place > shop is new and required"),
    ("Options(TypedDict, total=False)", "Options(TypedDict)", "note is now required"),
    ('url: str = "here"', "url: str", "connect > url is now required"),
    ('"here"', '"there"', "url has the default 'there', and had 'here'"),
    ("tries: int = 3", "tries: int = 4", "Policy.__init__ > tries has the default 4"),
    ("count: int = 1", "size: int = 0, count: int = 1", "count is no longer at position 2"),
    ("count: int = 1, *", "*, count: int = 1", "count is no longer at position 2"),
    ("item: str,", "item: str, /,", "item can no longer be given by name"),
    ("list[str] | None", "list[str]", "tags no longer takes None"),
    ("list[str]", "list[int]", "tags no longer takes str"),
    ("item: str", "item: Literal['tea']", "item no longer takes str"),
    ("    number: int\n", "", "Receipt > number is gone"),
    ("number: int", "number: int | None", "number can now be None"),
    ('"paid"', '"settled"', "status is no longer ever 'paid'"),
    ("async def place", "def place", "Orders > place can now be"),
    ("[[Receipt], None]", "[[Receipt, int], None]", "callback has changed"),
    ("[[Receipt], None]", "[[Receipt | None], None]", "callback can now be None"),
    ("(ValueError)", "(Exception)", "Failed > is a ValueError is gone"),
]
PYTHON_ADDITIONS = [
    ('"connect"]', '"connect", "Receipt"]'),
    ("    def follow", "    def cancel(self, number: int) -> None: ...\n    def follow"),
    ("self._url", "self.url"),
    ("count: int = 1", "count: int = 1, size: int = 0"),
    ("*, tags", "tags"),
    ("note: str", "note: str\n    gift: bool"),
    ("item: str", "item: str = 'tea'"),
    ("item: str", "item: str | int"),
    ("count: int", "count: float"),
    ("list[str]", "Sequence[str]"),
    ("number: int", "number: int\n    total: float"),
    ('"paid"', '"paid", "refunded"'),
    ("Receipt", "Voucher"),
    ("Orders", "Purchases"),
]

WIRE = """
from typing import Any, Literal
from pydantic import BaseModel, Field

class Address(BaseModel):
    city: str = Field(max_length=50)

class Place(BaseModel):
    item: str = Field(pattern="^[a-z]+$")
    count: int = Field(default=1, ge=1, le=10)
    speed: Literal["slow", "fast"] = "slow"
    to: list[Address] | None = None
    note: Any = None

class Line(BaseModel):
    price: float

class Placed(BaseModel):
    order_id: str
    lines: list[Line]

class Shipped(BaseModel):
    carrier: str

CALLS = {"order.place": (Place, Placed)}
SENT = {"order.shipped": Shipped}
"""
WIRE_BREAKS = [
    ("order.place", "order.put", "order.place is gone"),
    ("speed:", "pace:", "order.place > speed is gone"),
    ("    note:", "    shop: str\n    note:", "order.place > shop is new and required"),
    ("    city:", "    zip: str\n    city:", "Address > zip is new and required"),
    ("default=1, ", "", "count is now required"),
    ("default=1", "default=2", "count has the default 2, and had 1"),
    ("le=10", "le=9", "count is narrowed"),
    ("le=10", "lt=10", "count is narrowed"),
    ("ge=1", "ge=2", "count is narrowed"),
    ("max_length=50", "max_length=49", "Address > city is narrowed"),
    ("max_length=50", "max_length=50, min_length=1", "Address > city is narrowed"),
    ("| None = None", "| None = Field(None, max_length=3)", "to is narrowed"),
    ("[a-z]+", "[a-y]+", "item is narrowed"),
    (', "fast"', "", "speed no longer takes 'fast'"),
    ("note: Any", "note: str | None", "note no longer takes Any"),
    ("order_id: str", "id: str", "Placed > order_id is gone"),
    ("price: float", "cost: float", "Line > price is gone"),
    ("price: float", "price: str", "price can now be str"),
    ("price: float", "price: float = 0", "price can now be absent"),
    ("carrier:", "by:", "order.shipped > carrier is gone"),
]
WIRE_ADDITIONS = [
    ("CALLS = {", 'CALLS = {"order.copy": (Place, Placed), '),
    ("    note:", "    shop: str | None = None\n    note:"),
    ("le=10", "le=11"),
    ("ge=1, ", ""),
    ('pattern="^[a-z]+$"', ""),
    ('"fast"]', '"fast", "now"]'),
    ('Literal["slow", "fast"]', "str"),
    ("list[Address] | None", "list[Address] | Address | None"),
    ("price: float", "price: float\n    tax: float"),
    ("price: float", "price: int"),
    ("Line", "Row"),
]

CLI = """
from typing import Annotated
import typer

app = typer.Typer(add_completion=False)

@app.command()
def place(
    item: str,
    shop: str,
    count: Annotated[int, typer.Option(min=1, envvar="SHOP_COUNT")] = 1,
    tag: list[str] | None = None,
    gift: Annotated[bool, typer.Option("--gift")] = False,
): ...

@app.command()
def show(): ...
"""
CLI_BREAKS = [
    ("def show", "def view", "shop show is gone"),
    ("--gift", "--present", "shop place > --gift is gone"),
    ("SHOP_COUNT", "SHOP_NUMBER", "shop place > SHOP_COUNT is gone"),
    ("show()", "show(order: str)", "shop show > ORDER is new and required"),
    ("item: str,\n    shop: str", "shop: str,\n    item: str", "ITEM is no longer at position 1"),
    ("] = 1", "] = 2", "--count has the default 2"),
    ("min=1", "min=1, max=5", "--count is narrowed"),
    ("list[str] | None", "str | None", "--tag no longer takes list[str]"),
    ("[bool,", "[int,", "--gift no longer takes flag"),
]
CLI_ADDITIONS = [
    ("def show(): ...", "def show(): ...\n@app.command()\ndef cancel(order: str): ..."),
    ("show()", "show(order: Annotated[str, typer.Argument()] = '', json: bool = False)"),
    ('"--gift"', '"--gift", "-g", envvar="SHOP_GIFT"'),
    ("min=1", "min=0"),
]

DESCRIBERS = {
    PYTHON: lambda library: python_surface.describe([library], constructed=["Policy"]),
    WIRE: lambda library: wire_surface.describe(library.CALLS, library.SENT),
    CLI: lambda library: cli_surface.describe(library.app, "shop"),
}


@pytest.fixture
def surface_of(tmp_path, monkeypatch):
    numbers = count()

    def describe(source, old="", new=""):
        assert old in source
        path = tmp_path / f"library_{next(numbers)}.py"
        path.write_text(source.replace(old, new))
        spec = importlib.util.spec_from_file_location("library", path)
        monkeypatch.setitem(sys.modules, "library", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["library"])
        return from_text(to_text(DESCRIBERS[source](sys.modules["library"])))

    return describe


def edits(**lists):
    sources = {"python": PYTHON, "wire": WIRE, "cli": CLI}
    return [
        pytest.param(sources[name], *edit, id=f"{name}: {edit[-1]}")
        for name, some in lists.items()
        for edit in some
    ]


@pytest.mark.parametrize(
    ("source", "old", "new", "named"), edits(python=PYTHON_BREAKS, wire=WIRE_BREAKS, cli=CLI_BREAKS)
)
def test_a_break_is_named(surface_of, source, old, new, named):
    found = breaks(surface_of(source), surface_of(source, old, new))
    assert named in "\n".join(map(str, found))
    for one in found:
        suggested = f"## 2.0 (unreleased)\n{sample_entry(one)}"
        assert not Changelog(suggested).explains(one)
        assert Changelog(suggested.replace("…", "do this")).explains(one)


@pytest.mark.parametrize(
    ("source", "old", "new"), edits(python=PYTHON_ADDITIONS, wire=WIRE_ADDITIONS, cli=CLI_ADDITIONS)
)
def test_an_addition_changes_the_record_and_breaks_nothing(surface_of, source, old, new):
    before, after = surface_of(source), surface_of(source, old, new)
    assert before != after and breaks(before, after) == []


def test_what_is_private_is_not_recorded(surface_of):
    edited = surface_of(PYTHON, "url: str) -> None:", "url: str, port: int) -> None:")
    assert edited == surface_of(PYTHON, "_url", "_address") == surface_of(PYTHON)


def test_a_public_attribute_of_no_known_type_is_refused(surface_of):
    with pytest.raises(TypeError, match=r"Client\.url is public; annotate it"):
        surface_of(PYTHON, "self._url = url", "self.url = url.strip()")
