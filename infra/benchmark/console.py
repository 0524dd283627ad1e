"""Measure how long the console's pages take to open on a large log, on both databases."""

import argparse
import statistics
import sys
import time

from playwright.sync_api import Browser

from infra.benchmark.arguments import positive
from infra.browser import chromium
from infra.exiting import Failure, clean_exit
from infra.servers import Postgres
from infra.showcase import site, work
from tasktrail import BlockingClient, connect_blocking

_OPENINGS = 5


def _fill(client: BlockingClient, size: int, events: int) -> dict[str, str]:
    """Fills the log, and returns the path of each page to measure.

    Most of the pages show the oldest work, which a query that scans would reach last.
    """
    work.fill(client)
    job_id, tree_id = work.run_reindex(client, size), work.write_transcript(client, size)
    node_id, task_id = client.trees.info(tree_id).tip, client.tasks.list().items[0].task_id
    [middle] = client.audit.log(job_id=job_id, type="job.wait_started").items
    while (position := client.audit.head().position) < events:
        print(f"{position:,} events", file=sys.stderr)
        work.run_reindex(client, size)
        client.jobs.list(limit=1)
    return {
        "Overview": "",
        "Inbox": "inbox",
        "Spend": "spend",
        "Finding a name": "search?text=week+52",
        "Jobs": "jobs",
        "Jobs with a rare tag": "jobs?tag=customer=acme",
        f"A job with {size:,} children": f"jobs/{job_id}",
        "The same, as it was halfway": f"jobs/{job_id}?at={middle.position}",
        f"A tree of {size:,} nodes": f"trees/{tree_id}",
        "The same, with a node's context": f"trees/{tree_id}?node={node_id}",
        "A task": f"tasks/{task_id}",
        "History": "history",
        "History of that job and its children": f"history?job_id={job_id}",
        "History with a rare tag": "history?tag=customer=acme",
        "The causes of an event": f"history?event={middle.position}",
    }


def _opening_s(browser: Browser, link: str, url: str) -> float:
    with browser.new_context() as context:
        page, seconds = context.new_page(), []
        page.goto(link)
        for _ in range(_OPENINGS):
            page.goto("about:blank")
            began = time.perf_counter()
            page.goto(url)
            page.wait_for_selector("body[aria-busy=false]")
            seconds.append(time.perf_counter() - began)
            if not page.locator("main .heading").count():
                raise Failure(f"{url} shows: {page.locator('main').inner_text()}")
    return statistics.median(seconds)


def _measure(db: str | None, args: argparse.Namespace) -> dict[str, float]:
    with site.running(db=db) as shop:
        with connect_blocking(shop.nats_url, retry_for=600) as client:
            pages = _fill(client, args.size, args.events)
        with chromium() as browser:
            return {
                name: _opening_s(browser, shop.link, shop.console + path)
                for name, path in pages.items()
            }


def main() -> None:
    parser = argparse.ArgumentParser("infra/bench console", description=__doc__)
    parser.add_argument("--size", type=positive, default=10_000, help="children, and nodes")
    parser.add_argument("--events", type=positive, default=1_000_000, help="the least in the log")
    args = parser.parse_args()
    with Postgres() as postgres:
        on_postgres = _measure(postgres.url(), args)
    on_sqlite = _measure(None, args)
    print("| page | PostgreSQL, s | SQLite, s |\n|---|---:|---:|")
    for name, seconds in on_postgres.items():
        print(f"| {name} | {seconds:.2f} | {on_sqlite[name]:.2f} |")


if __name__ == "__main__":
    with clean_exit():
        main()
