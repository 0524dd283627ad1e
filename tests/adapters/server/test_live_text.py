"""Waiting for the text of a running call."""

import pytest

from tasktrail.adapters.server.live_text import LiveText, WatchText
from tasktrail.domain.access.access import Access


def test_a_wait_that_begins_while_the_server_stops_does_not_wait():
    text = LiveText()
    text.answer_now()
    waiting = text.watch(Access().caller("local"), WatchText(tree_id="t", timeout_s=60))
    with pytest.raises(StopIteration):
        waiting.send(None)
