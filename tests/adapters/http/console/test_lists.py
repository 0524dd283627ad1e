"""Finding things, filters, live updates, and what jobs and tasks say of their state."""

import re

from playwright.sync_api import expect

from infra.showcase import work
from tests.support.manual_worker import claim_one


def find(user, text):
    user.page.keyboard.press("/")
    user.in_dialog("Find", name=text)


def test_search_finds_the_short_ids_and_names_that_are_shown(user):
    job_id = user.client.jobs.spawn("nobody", title="Größe prüfen", key="order 7").job_id
    user.client.jobs.spawn("nobody", key="order 8")
    tree_id, task_id = work.start_complaint(user.client), work.create_digest(user.client)
    user.open("")
    title = user.main.locator("h1")
    for text, found in [
        (f" {job_id[:8].upper()} ", "Größe prüfen"),
        (f"Tree {tree_id[:8]}", "Order 4417"),
        ("GRÖSSE", "Größe prüfen"),
        (task_id[:8], "Morning digest"),
        ("look_up_order", "look_up_order"),
        ("morning digest, run 0", None),
    ]:
        find(user, text)
        expect(title).to_have_text(found or "Morning digest")
    find(user, "order ")
    expect(user.rows).to_contain_text(["look_up_order", "order 8", "Größe", "Order 4417"])
    find(user, "100%_")
    expect(user.dialog.get_by_role("alert")).to_contain_text("Nothing that you may read")


def test_filters_are_trimmed_and_a_bad_one_marks_its_field(user):
    work.start_complaint(user.client)
    user.open("jobs")
    user.main.get_by_label("Handler").fill("  check_stock ")
    user.click("Filter")
    expect(user.rows).to_contain_text(["check_stock"])
    unnamed = f"Tree {work.write_transcript(user.client, 1)[:8]}"
    user.open(f"trees?text={unnamed}")
    expect(user.rows).to_contain_text([unnamed])
    for path, label in [
        *((f"{section}?tag=acme", "Tags") for section in ("jobs", "trees", "tasks", "sends")),
        ("jobs?handler=" + "h" * 2000, "Handler"),
        ("spend?owner=not+a+name", "Owner"),
        ("history?since=yesterday", "Since"),
    ]:
        user.open(path)
        expect(user.main.locator("[aria-invalid]")).to_have_accessible_name(label)
        expect(user.main.get_by_role("alert")).to_be_visible()


def test_an_old_job_that_fails_now_is_the_latest_failure(worker):
    old, jobs = worker.start_job(), worker.client.jobs
    for job in [jobs.spawn("charge", input={"card": "expired"}) for _ in range(7)]:
        jobs.wait(job.job_id)
    worker.open("")
    old("fail", error={"code": "late", "message": "it took too long"})
    expect(worker.card("Latest failures").locator("tbody tr").first).to_contain_text("too long")


def test_live_updates_move_neither_the_focus_nor_the_row_under_the_pointer(user):
    jobs = user.client.jobs
    ids = {name: jobs.spawn("nobody", title=name).job_id for name in ("One", "Two", "Three")}
    user.open("jobs?status=queued")
    focused, pointed = (user.main.get_by_role("link", name=name) for name in ("One", "Two"))
    focused.focus()
    pointed.hover()
    place = pointed.bounding_box()

    for number in range(3):
        jobs.spawn("nobody", title=f"New {number}")
    expect(user.rows).to_have_count(6)
    assert abs(pointed.bounding_box()["y"] - place["y"]) < 1
    for job in jobs.list().items:
        jobs.cancel(job.job_id)
    expect(user.rows).to_have_count(0)
    assert abs(pointed.bounding_box()["y"] - place["y"]) < 1
    expect(focused).to_be_focused()

    user.page.mouse.click(place["x"] + 5, place["y"] + 5)
    expect(user.page).to_have_url(re.compile(ids["Two"]))


def test_a_job_says_why_it_is_queued(worker):
    jobs, notice = worker.client.jobs, worker.main.locator(".notice")
    unoffered = jobs.spawn("nobody_offers_this").job_id
    worker.open(f"jobs/{unoffered}")
    expect(notice).to_contain_text("no worker offers “nobody_offers_this”")
    jobs.pause(unoffered)
    expect(notice).to_contain_text("because it is paused")

    one_at_a_time = {"concurrency_key": "printer", "concurrency_limit": 1}
    worker.start_job(**one_at_a_time)
    worker.open(f"jobs/{jobs.spawn(worker.name, **one_at_a_time).job_id}")
    expect(notice).to_contain_text("1 job with the key “printer” may run at once")


def test_stranded_jobs_are_shown_and_moved(worker):
    send, name = worker.client.command, worker.name
    leases = [worker.start_job() for _ in range(2)]
    for lease in leases:
        lease.sleep("nap", 3600)
        lease.suspend()
    send("worker.leave", worker_id=f"{name}-1")
    send("handler.register", name=name, version="2")
    worker.client.jobs.spawn(name)
    claim_one(send, name, version="2")

    worker.open(f"jobs/{leases[0].job_id}")
    expect(worker.main.locator(".notice")).to_contain_text("no worker offers version 1")
    worker.confirm("Move")
    worker.is_told("Moved 1 job to version 2.")
    worker.open("")
    expect(worker.card("Stranded jobs").locator("td").nth(1)).to_have_text("1")
    worker.confirm("Move")
    expect(worker.card("Stranded jobs")).to_have_count(0)
    assert {worker.client.jobs.get(one.job_id).handler_version for one in leases} == {"2"}


def test_a_tasks_times_are_those_at_which_it_will_fire(user):
    pattern = {"frequency": "daily", "count": 3, "until": "2040-06-30"}
    timing = {"schedule": {"start_at": "2040-03-24T09:00"}, "timezone": "Europe/Berlin"}
    task_id = user.client.tasks.create("Daily", "d", repeat=[pattern], **timing).task_id
    user.open(f"tasks/{task_id}")
    expect(user.card("Definition")).to_contain_text(
        re.compile(r"every day.*, 3 times in all, until .*\(Europe/Berlin\)")
    )
    expect(user.card("Next firings").locator("li")).to_contain_text(
        [
            re.compile(r"Mar 24, 2040.* 09:00 GMT\+1.*08:00:00 your time"),
            re.compile(r"Mar 25, 2040.* 09:00 GMT\+2.*07:00:00 your time"),
            re.compile("Mar 26"),
        ]
    )
    user.client.tasks.pause(task_id)
    for path in (f"tasks/{task_id}", "tasks"):
        user.open(path)
        expect(user.main).to_contain_text("not while it is paused")
        expect(user.main).not_to_contain_text("Mar 24")
