"""Waiting for the text of a running call."""

from tasktrail.adapters.server.live_text import LiveText


def test_a_wait_that_begins_while_the_server_stops_does_not_wait():
    text = LiveText()
    text.answer_now()
    with text.watching("tree/t") as news:
        assert news.is_set()
