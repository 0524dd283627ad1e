"""Chromium on the console of a real `tasktrail serve`. Each test is a principal of its own."""

import secrets
from contextlib import ExitStack
from functools import partial

import pytest
from playwright.sync_api import expect

from infra.browser import chromium
from infra.showcase import site
from tasktrail import connect_blocking
from tasktrail.adapters.cli.access.tokens import new_secret
from tasktrail.domain.access.tokens import token_digest
from tests.support.manual_worker import claim_one, offer

PATIENCE_MS = 60_000
GO_TO = "url => { history.pushState(null, '', url); dispatchEvent(new Event('hashchange')) }"
expect.set_options(timeout=PATIENCE_MS)


class Visitor:
    def __init__(self, shop, new_page, client, name, always_loads):
        self.shop, self.client, self.name, self._always_loads = shop, client, name, always_loads
        self.secret = new_secret()
        client.command("token.add", digest=token_digest(self.secret), name="browser")
        stored = [{"name": "tasktrail.token.default", "value": self.secret}]
        origin = {"origin": shop.console.partition("/#")[0], "localStorage": stored}
        page = self.page = new_page(storage_state={"origins": [origin]})
        self.main = page.locator("main")
        self.status = page.locator(".heading .badge")
        self.rows = self.main.locator("tbody tr:not(.gone)")
        self.questions = self.main.locator("form.question:not(.gone)")
        self.dialog = page.get_by_role("dialog")

    def open(self, path):
        """The full check loads each URL in a new page, to prove that the URL alone is enough."""
        if self._always_loads or self.page.url == "about:blank":
            self.page.goto("about:blank")
            self.page.goto(self.shop.console + path)
        else:
            self.page.evaluate(GO_TO, self.shop.console + path)
        self.page.wait_for_selector("body[aria-busy=false]")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def click(self, name, role="button"):
        self.main.get_by_role(role, name=name, exact=True).click()

    def confirm(self, name):
        self.click(name)
        self.in_dialog(name)

    def in_dialog(self, button, **inputs):
        for label, text in inputs.items():
            self.dialog.get_by_label(label).first.fill(text)
        self.dialog.get_by_role("button", name=button, exact=True).click()

    def is_told(self, text):
        expect(self.page.locator(".toast", has_text=text).last).to_be_visible()

    def hold(self, command):
        """Returns a list that gathers the requests of this command, none of which is passed on."""
        held = []
        self.page.route(f"**/command/{command}", lambda route: held.append(route))
        return held

    def wait_for(self, condition):
        """Playwright calls a route's handler only while it is itself waiting."""
        for _ in range(PATIENCE_MS // 20):
            if condition():
                return
            self.page.wait_for_timeout(20)
        raise AssertionError("it has not happened in time")

    def lose_reply(self, command):
        """The next such command takes effect, and the browser sees a broken connection."""

        def lose(route):
            route.fetch()
            route.abort()

        self.page.route(f"**/command/{command}", lose, times=1)

    def start_job(self, **options):
        """The lease on a new job, of a handler that only this visitor, a worker, offers."""
        self.client.command("handler.register", name=self.name)
        self.client.jobs.spawn(self.name, **{"title": "Launch"} | options)
        return claim_one(self.client.command, self.name)

    def offer_tool(self, name):
        """A tool of the visitor's own, so that no other test's model is offered it."""
        handler = f"tool:{name}@{self.name}"
        self.client.command("tool.register", name=name, worker_id=offer(handler)["worker_id"])
        return lambda: claim_one(self.client.command, handler)


@pytest.fixture(scope="session")
def shop():
    """The tests' own workers send no heartbeats, so a lease must outlast any test."""
    with site.running("--lease-s", "300") as running:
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
def visitor(shop, new_page, full):
    with ExitStack() as stack:

        def arrive(role=None, **options):
            name = f"user-{secrets.token_hex(4)}"
            if role:
                with connect_blocking(shop.nats_url) as admin:
                    admin.command("role.grant", principal=name, role=role)
            client = stack.enter_context(connect_blocking(shop.nats_url, principal=name))
            return Visitor(shop, partial(new_page, **options), client, name, full)

        yield arrive


@pytest.fixture
def user(visitor):
    return visitor()


@pytest.fixture
def worker(visitor):
    return visitor("worker")
