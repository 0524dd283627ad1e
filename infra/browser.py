"""The system's Chromium, for the console's tests and its benchmark."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from playwright.sync_api import Browser, sync_playwright

from infra.servers import BROWSERS, program


@contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program(*BROWSERS))) as browser,
    ):
        yield browser
