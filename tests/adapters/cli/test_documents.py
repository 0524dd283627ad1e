"""What people type into a YAML file arrives as they typed it, or is refused."""

from pathlib import Path

import pytest

from tasktrail.adapters.cli.input import documents
from tests.support.expecting import refused


def read(text):
    Path("file.yaml").write_text(text, encoding="utf-8")
    return documents.read("file.yaml")


@pytest.mark.parametrize(
    "typed",
    [
        *("01234", "089", "+4930123456", "1.10", "12e3", "1E5", "0x1F", "0o17", "1_000", "-0"),
        *("00.5", "+1.5", "1.0e+999", "0.12345678901234567890", "12345678901234567890.5"),
    ],
)
def test_a_number_that_would_lose_characters_is_refused_until_it_is_quoted(typed):
    for line in (f"b: {typed}", f"b: [1, {{c: {typed}}}]", f"{typed}: b"):
        with refused("invalid", f"file.yaml, line 2: {typed} would be read as a number") as caught:
            read(f"a: 1\n{line}\n")
        assert f'quote it, as "{typed}"' in caught.value.message
    assert read(f"- '{typed}'\n- !!str {typed}") == [typed, typed]


def test_plain_numbers_and_text_that_only_looks_like_one_are_read_as_typed():
    numbers = "0, -7, 1.1, 2.0, .5, 0.00001, 1e-7, 1.5e+21, 9223372036854775807"
    assert read(f"[{numbers}]") == [0, -7, 1.1, 2.0, 0.5, 1e-5, 1e-7, 1.5e21, 2**63 - 1]
    texts = ["09:00", "1.2.3", "NO", "2026-03-01", "+49 30 123"]
    assert read("".join(f"- {text}\n" for text in texts)) == texts


@pytest.mark.parametrize("line", ["b: Close order #42 today", "b: #42", "b: é 🦦\n  on #42"])
def test_a_word_that_would_be_taken_for_a_comment_is_refused(line):
    with refused("invalid", f"line {2 + line.count(chr(10))}: #42 would be dropped as a comment"):
        read(f"a: 1\n{line}\nc: 2\n")


def test_real_comments_are_dropped():
    text = "#top\na: x # why\nb: 1 #why\nc: #why\n  - C#\n #d: off\ne: 'x' #why\nf:\n #g: off\n"
    assert read(text) == {"a": "x", "b": 1, "c": ["C#"], "e": "x", "f": None}


def test_what_is_written_is_read_again():
    value = [1e-7, 1e22, 1e16, 1e15, 5e-324, -0.0, 0.1 + 0.2, "01234", "1.10", "12e3", "a #1", None]
    documents.write("file.yaml", value)
    assert repr(documents.read("file.yaml")) == repr(value)


@pytest.mark.parametrize("text", ["a: 1\n---", "---\na: 1\n---\n# end\n", "---\n---\na: 1\n...\n"])
def test_an_empty_document_does_not_count(text):
    assert read(text) == {"a": 1}


def test_a_second_document_is_never_dropped():
    with refused("invalid", "line 3: a second document"):
        read("a: 1\n---\nb: 2\n")


def test_a_no_break_space_is_named_as_the_cause():
    with refused("invalid", "line 1 has a no-break space"):
        read("a:\N{NO-BREAK SPACE}1\nb: 2\n")
