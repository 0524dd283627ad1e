"""Chromium on the console of a real `tasktrail serve`. Each test is a principal of its own."""

import secrets
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from infra.browser import chromium
from infra.showcase import site
from tasktrail import connect_blocking
from tasktrail.adapters.cli.access.tokens import new_secret
from tasktrail.domain.access.tokens import token_digest

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


class Visitor:
    def __init__(self, shop, page, client, name):
        self.shop, self.page, self.client, self.name = shop, page, client, name
        self.main = page.locator("main")
        self.status = page.locator(".heading .badge")

    def sign_in(self):
        self.secret = new_secret()
        self.client.command("token.add", digest=token_digest(self.secret), name="browser")
        self.open(f"?token={self.secret}")

    def open(self, path):
        """Load the URL in a new page, which proves that the URL alone is enough."""
        self.page.goto("about:blank")
        self.page.goto(self.shop.console + path)
        self.page.wait_for_selector("body[aria-busy=false]")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def click(self, name, role="button"):
        self.main.get_by_role(role, name=name, exact=True).click()

    def confirm(self, name):
        self.click(name)
        self.page.get_by_role("dialog").get_by_role("button", name=name).click()


@pytest.fixture(scope="session")
def shop():
    with site.running() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    """This fixture must not live longer, since Playwright occupies the thread's event loop."""
    with chromium() as running:
        yield running


@pytest.fixture
def new_page(browser):
    """A script's error, or a request to any other host, fails the test."""
    problems = []

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:")):
            problems.append(request.url)

    with ExitStack() as stack:

        def make(**options):
            context = stack.enter_context(browser.new_context(timezone_id="UTC", **options))
            context.set_default_timeout(PATIENCE_MS)
            context.on("weberror", lambda failure: problems.append(failure.error))
            context.on("request", on_request)
            return context.new_page()

        yield make
    assert problems == []


@pytest.fixture
def visitor(shop, new_page):
    with ExitStack() as stack:

        def arrive(role=None, **options):
            name = f"user-{secrets.token_hex(4)}"
            if role:
                with connect_blocking(shop.nats_url) as admin:
                    admin.command("role.grant", principal=name, role=role)
            client = stack.enter_context(connect_blocking(shop.nats_url, principal=name))
            one = Visitor(shop, new_page(**options), client, name)
            one.sign_in()
            return one

        yield arrive


@pytest.fixture
def user(visitor):
    return visitor()
