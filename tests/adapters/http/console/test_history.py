"""The overview, history, time travel, the system page, and things of a large size."""

import re

import pytest
from playwright.sync_api import expect

from infra.showcase import work


def charged(user, card):
    jobs = user.client.jobs
    return jobs.wait(jobs.spawn("charge", input={"card": card}).job_id).job_id


def test_the_overview_counts_work_as_it_happens(user, visitor):
    user.open("")
    expect(user.card("Throughput")).to_contain_text("No job has ended")
    for card in ("valid", "valid", "expired"):
        charged(user, card)
    user.client.jobs.spawn("nobody_offers_this")
    expect(user.main.locator(".tile strong")).to_have_text(["3", "1", "1", "0"])
    expect(user.card("Throughput").get_by_role("img", name="3 jobs ended")).to_be_visible()
    expect(user.card("Latest failures")).to_contain_text("the card has expired")

    auditor = visitor("auditor")
    auditor.open("")
    expect(auditor.card("Workers")).to_contain_text("weekly_report")
    expect(auditor.main.locator(".tile", has_text="Projection lag").locator("strong")).to_have_text(
        "0"
    )


def test_history_is_filtered_and_gives_the_causes_of_an_event(user):
    charged(user, "valid")
    task_id = work.create_digest(user.client)
    user.client.tasks.execute(task_id).result()
    user.open("history")
    events = user.card("Events").locator("a.event")
    user.main.get_by_label("Type").fill("outbound.recorde")
    user.click("Filter")
    expect(user.card("Events")).to_contain_text("did you mean outbound.recorded?")
    user.main.get_by_label("Type").fill("outbound.recorded")
    user.click("Filter")
    expect(events).to_have_text(["outbound.recorded"] * 2)

    events.first.click()
    last = user.client.audit.log(task_id=task_id, type="outbound.recorded").items[-1]
    causes = [
        one["type"] for one in user.client.query("audit.why", position=last.position)["items"]
    ]
    assert "run.started" in causes
    expect(user.card("Why").locator("a.event")).to_have_text(causes)
    expect(user.card("Why")).to_contain_text(f"It began with task.execute, from {user.name}.")
    user.main.get_by_label("Until").fill("2001-01-01T00:00")
    user.click("Filter")
    expect(user.card("Events")).to_contain_text("No events match")


def test_why_shows_an_answer_and_also_the_work_that_asked_for_it(user):
    job_id = work.start_report(user.client)
    user.open(f"jobs/{job_id}")
    user.click("No")
    expect(user.status).to_have_text("succeeded")

    user.open(f"history?event={user.client.audit.why(job_id).items[0].position}")

    why = user.card("Why")
    expect(why).to_contain_text("It began with job.signal")
    expect(why).to_contain_text("also follows from:")
    expect(why).to_contain_text("It began with job.spawn")


@pytest.mark.full
def test_why_says_when_a_cause_was_forgotten(user, visitor):
    job_id = work.start_report(user.client)
    user.open(f"jobs/{job_id}")
    user.click("No")
    expect(user.status).to_have_text("succeeded")
    events = user.client.audit.log(job_id=job_id).items
    by_position = {one.position: one for one in events}
    effect = next(
        one
        for one in events
        if one.type == "job.wait_resolved"
        and by_position.get(one.cause, one).type == "job.succeeded"
    )
    child_id = by_position[effect.cause].stream.removeprefix("job/")
    erasure = visitor("eraser").client.command("data.erase", job_id=child_id, reason="request 7")

    user.open(f"history?event={effect.position}")

    expect(user.card("Why")).to_contain_text(f"was forgotten by erasure {erasure['erasure_id']}")


def test_the_slider_shows_a_job_as_it_was(user):
    job_id = work.start_report(user.client)
    user.open(f"jobs/{job_id}")
    user.click("No")
    expect(user.status).to_have_text("succeeded")
    boxes, slider = user.main.locator(".box em"), user.main.get_by_label("Position")
    waiting = user.client.audit.log(job_id=job_id, type="job.child_spawned").items[-1].position
    own = user.client.query("audit.positions", id=job_id)["positions"]
    expect(slider).to_have_attribute("max", str(len(own) - 1))
    slider.fill(str(own.index(waiting)))
    expect(user.status).to_have_text("running")
    user.page.reload()
    expect(user.card("Timeline").locator(".step .label")).to_have_text(["plan"])
    expect(user.main.get_by_role("button", name="Cancel job")).to_have_count(0)
    slider.press("Home")
    expect(user.status).to_have_text("queued")
    expect(boxes).to_have_count(0)
    user.page.keyboard.press("]")
    expect(user.status).to_have_text("running")
    user.click("Back to now", "link")
    expect(boxes).to_have_text(["succeeded"] * 6)


def test_one_drag_of_the_slider_draws_the_page_once(worker):
    lease = worker.start_job()
    for number in range(60):
        lease.step(f"step {number}")
    lease("succeed")
    worker.open(f"jobs/{lease.job_id}")
    box, asked = worker.main.get_by_label("Position").bounding_box(), []
    worker.page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))

    mouse, middle = worker.page.mouse, box["y"] + box["height"] / 2
    mouse.move(box["x"] + box["width"] - 5, middle)
    mouse.down()
    mouse.move(box["x"] + box["width"] / 4, middle, steps=50)
    mouse.up()

    expect(worker.status).to_have_text("running")
    assert asked.count("audit.show") == 1 and len(asked) < 15


def test_the_slider_shows_a_tree_and_a_task_as_they_were(user):
    tree_id = work.start_complaint(user.client)
    second = user.client.audit.log(tree_id=tree_id, type="tree.call_started").items[0].position
    user.open(f"trees/{tree_id}?view=tree")
    own = user.client.query("audit.positions", id=tree_id)["positions"]
    user.main.get_by_label("Position").fill(str(own.index(second)))
    expect(user.main.locator(".outline .kind")).to_have_text(["user", "call"])
    expect(user.main.locator(".outline .badge")).to_have_text(["active"])

    task_id = work.create_digest(user.client)
    user.client.tasks.edit(task_id, name="Evening digest")
    user.open(f"tasks/{task_id}")
    expect(user.main.locator("h1")).to_have_text("Evening digest")
    user.main.get_by_label("Position").press("Home")
    expect(user.main.locator("h1")).to_have_text("Morning digest")


def test_an_admin_rebuilds_and_verifies(visitor, user):
    admin = visitor("admin")
    admin.open("system")
    admin.click("Verify the log")
    verdict = admin.card("The log").get_by_role("status")
    expect(verdict).to_contain_text(re.compile(r"chain is intact, .* up to position [\d,]+"))
    user.client.jobs.spawn("nobody_offers_this")
    expect(verdict).to_contain_text("The log has grown by")

    # A small rebuild ends at once, so its first report is altered to show it under way.
    def half_done(route):
        reply = route.fetch().json()
        reply["result"] |= {"status": "running", "done": 5, "total": 10}
        route.fulfill(json=reply)

    admin.open("system")
    admin.page.route("**/operation.get", half_done)
    admin.card("Projections").locator("tr", has_text="handlers").get_by_text("Rebuild").click()
    expect(admin.main.get_by_role("progressbar")).to_have_attribute("value", "5")
    admin.page.unroute_all(behavior="wait")
    expect(admin.card("Projections").get_by_role("status")).to_contain_text(
        "Rebuilt the projection handlers up to position"
    )
    for name in ("jobs", "usage"):
        admin.card("Projections").locator("tr", has_text=name).get_by_text("Compare").click()
        expect(admin.card("Projections").get_by_role("status")).to_contain_text(
            f"In the projection {name}, every row equals a fresh rebuild, up to position"
        )

    user.open("system")
    expect(user.card("The log")).to_contain_text("This is for auditors")
    expect(user.main.get_by_role("button")).to_have_text(["Revoke"])


def test_thousands_of_children_and_nodes_are_paged(user, full):
    size = 10_000 if full else 1200
    user.open(f"jobs/{work.run_reindex(user.client, size)}")
    graph = user.card("Graph")
    expect(graph).to_contain_text(f"{size:,} children in all")
    children = graph.locator(".box:not([aria-current]):not(.fold) > a")
    expect(children).to_have_count(10)
    first = children.first.get_attribute("href")
    user.click("Next children", "link")
    expect(children.first).not_to_have_attribute("href", first)
    user.click(f"{size:,} children in all", "link")
    expect(user.main.locator("tbody tr")).to_have_count(50)

    user.open(f"trees/{work.write_transcript(user.client, size)}")
    lines = user.main.locator(".outline .text")
    expect(lines).to_have_count(200)
    expect(lines.last).to_have_text(f"Message {size}")
    expect(lines.last).to_be_in_viewport()
    user.click("Earlier", "link")
    expect(lines.last).to_have_text(f"Message {size - 200}")
    lines.last.click()
    expect(user.card("Node").locator("mark")).to_have_text(re.compile("the last 1,000 nodes"))
