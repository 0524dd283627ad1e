"""Writing a value as JSON according to its type annotation, so that it is read back equal."""

import inspect
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, Never, NoReturn

import orjson
from pydantic import PydanticUserError, ValidationError

from tasktrail.domain.wire import schemas, values
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.typed.json_schemas import json_schema
from tasktrail.domain.wire.typed.problems import find_problems, no_json_form
from tasktrail.domain.wire.values import BadValue, checked, spell_path


class UndefinedName(TypeError):
    """An annotation names a type that is not defined, or not yet."""

    def __init__(self, subject: str, name: str | None) -> None:
        super().__init__(
            f"{subject} needs the type {name}, which is not defined when the program runs. "
            "Define or import it at the top level of the module, and not under TYPE_CHECKING"
        )


class Codec:
    """Writes and reads the values of one annotation.

    The constructor raises `TypeError` if such values cannot be read back equal, and the message
    begins with `subject`. `names` are the local names that annotations in strings may use.

    Set `is_read` to false for the output of a handler or a tool. Most readers take that as plain
    JSON, so it is allowed to leave fields out.

    In `write` and `read`, `where` is the start of the path that an error names.
    """

    def __init__(
        self,
        annotation: Any,
        subject: str | None = None,
        *,
        is_read: bool = True,
        names: Mapping[str, Any] | None = None,
    ) -> None:
        self._is_read = is_read
        self._converter = None
        if annotation is Any or annotation is NoReturn or annotation is Never:
            return
        subject = subject or inspect.formatannotation(annotation)
        try:
            self._converter = values.converter_for(annotation, names or {})
            problem = next(find_problems(self._converter.schema, is_read=is_read), None)
            if problem is None:
                # Pydantic finds some faults only when it is asked for a schema.
                (self.input_schema if is_read else self.output_schema)()
        except NameError as error:
            raise UndefinedName(subject, error.name) from None
        except PydanticUserError as error:
            raise _unusable(subject, error) from None
        if problem:
            raise TypeError(f"{subject} cannot be kept as JSON: {problem}")

    def write(self, value: Any, where: str) -> Any:
        """Return the value as plain JSON. One that already is JSON need only be readable."""
        if self._converter is None:
            return checked(value, where)
        try:
            return values.plain_as(self._converter, value, self._fits, exact=self._is_read)
        except BadValue as bad:
            raise bad.refusal(where) from None

    def read(self, value: Any, where: str) -> Any:
        if self._converter is None:
            return value
        try:
            return self._converter.read(value)
        except ValidationError as error:
            problem = error.errors()[0]
            field = spell_path([where, *problem["loc"]])
            raise TasktrailError("invalid", f"{field}: {problem['msg']}", field) from None

    def input_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of what `read` accepts, or None if it accepts any value."""
        return json_schema(self._converter.reader_schema, "validation") if self._converter else None

    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of what `write` returns, or None if that can be any value."""
        return json_schema(self._converter.schema, "serialization") if self._converter else None

    @cached_property
    def _output_schema_text(self) -> bytes:
        return orjson.dumps(self.output_schema())

    def _fits(self, written: Any) -> bool:
        return not schemas.violation(self._output_schema_text, orjson.dumps(written), "output")


def _unusable(subject: str, error: PydanticUserError) -> TypeError:
    """Reword pydantic's error. Its own advice, `arbitrary_types_allowed`, would not help here."""
    unknown = re.match(r"Unable to generate .*? for (?:<class ')?(.+?)(?:'>)?\. ", error.message)
    cause = f"a part of it {no_json_form(unknown[1])}" if unknown else error.message
    return TypeError(f"{subject} cannot be kept as JSON: {cause}")


def codec_of(annotation: Any) -> Codec:
    """Return a cached `Codec`. Raises `TypeError` if the values cannot be read back equal."""
    try:
        hash(annotation)
    except TypeError:
        return Codec(annotation)
    return _cached(annotation, repr(annotation))


@lru_cache(maxsize=1024)
def _cached(annotation: Any, spelling: str) -> Codec:
    """`A | B` equals `B | A` but may be read differently, so `spelling` is in the cache key."""
    return Codec(annotation)
