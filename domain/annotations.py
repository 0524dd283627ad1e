"""Writing a value as JSON by its type annotation, and reading it back equal."""

from functools import lru_cache
from typing import Any

import orjson
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.values import checked, spell_path


class Codec:
    """The JSON form of one annotation's values. `where` begins the path in an error."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter = None if annotation is Any else TypeAdapter[Any](annotation)
        except PydanticUserError as error:
            raise TypeError(f"{annotation!r} has no JSON form; use a pydantic model") from error

    def write(self, value: Any, where: str) -> Any:
        try:
            return checked(value, where)
        except TasktrailError as error:
            if self._adapter is None or not ("key" in error.message or "type" in error.message):
                raise
            try:
                written = self._adapter.dump_python(value, mode="json", by_alias=True)
            except ValueError:
                raise error from None
            return checked(written, where)

    def read(self, value: Any, where: str) -> Any:
        if self._adapter is None:
            return value
        try:
            return self._adapter.validate_json(orjson.dumps(value))
        except ValidationError as error:
            problem = error.errors()[0]
            field = spell_path([where, *problem["loc"]])
            raise TasktrailError("invalid", f"{field}: {problem['msg']}", field) from None

    def input_schema(self) -> dict[str, Any] | None:
        """What `read` accepts, or None if that is any value."""
        return self._adapter.json_schema(mode="validation") if self._adapter else None

    def output_schema(self) -> dict[str, Any] | None:
        """What `write` gives, or None if that is any value."""
        return self._adapter.json_schema(mode="serialization") if self._adapter else None


def codec_of(annotation: Any) -> Codec:
    """Raises `TypeError` if the annotation's values cannot come back equal."""
    try:
        hash(annotation)
    except TypeError:
        return Codec(annotation)
    return _cached(annotation)


_cached = lru_cache(maxsize=1024)(Codec)
