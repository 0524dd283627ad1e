"""Declaring an event."""

from typing import Any

import pytest
from pydantic import create_model

from tasktrail.domain.log.events import Body


@pytest.mark.parametrize("field", [(str | None, ...), (Any, ...), (int | None, 1)])
def test_a_field_that_would_not_be_read_back_as_none_is_refused(field):
    with pytest.raises(TypeError, match=r"Assigned\.to can be None, so it needs the default None"):
        create_model("Assigned", __base__=Body, to=field)
