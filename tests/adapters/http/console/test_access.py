"""Signing in, what a visitor may see, markup in users' text, the keyboard and themes."""

import re

from playwright.sync_api import expect

from infra.servers import free_port
from infra.showcase import work
from tasktrail import connect_blocking, drafts

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>&amp;\"'"


def test_without_a_token_there_is_only_the_way_to_sign_in(user, new_page):
    job_id = user.client.jobs.spawn("nobody_offers_this", title="Hush").job_id
    page = new_page()
    page.goto(f"{user.shop.console}jobs/{job_id}")
    expect(page.locator("h1")).to_have_text("Sign in")
    page.get_by_label("Token").fill("tt_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the token is unknown")
    assert "Hush" not in page.content()
    page.get_by_label("Token").fill(f" {user.secret} ")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Hush")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert page.evaluate("localStorage.length") == 0

    user.open(f"system?token={user.secret}")
    assert user.secret not in user.page.url
    user.confirm("Revoke")
    expect(user.page.locator("h1")).to_have_text("Sign in")


def test_signing_out_clears_every_tab_at_once_even_if_the_server_is_silent(user):
    job_id = user.client.jobs.spawn("nobody_offers_this", title="Hush", tags={"who": "ada"}).job_id
    other = user.page.context.new_page()
    other.goto(f"{user.shop.console}jobs/{job_id}")
    other.get_by_role("button", name="Cancel job").click()
    expect(other.get_by_role("dialog")).to_contain_text("Hush")
    user.open("jobs?tag=who=ada")
    held = []
    user.page.route("**/query/job.list", lambda route: held.append(route))
    user.client.jobs.spawn("nobody_offers_this")
    user.page.evaluate("dispatchEvent(new Event('refresh'))")
    user.wait_for(lambda: held)

    user.page.get_by_role("button", name="Sign out").click()

    for page in (user.page, other):
        expect(page.locator("h1")).to_have_text("Sign in")
        expect(page.locator("html")).not_to_contain_text("Hush")
    with user.page.expect_response("**/query/job.list"):
        held[0].continue_()
    assert "Hush" not in user.page.content() and "ada" not in user.page.url
    assert job_id not in other.url


def test_nobody_is_offered_what_the_server_would_refuse(user, visitor):
    auditor = visitor("auditor")
    job_id = user.client.jobs.spawn("nobody_offers_this", title=user.name).job_id
    user.client.budgets.set(owner=user.name, tokens=5)
    task_id = work.create_digest(user.client)
    for path in (f"jobs/{job_id}", f"jobs?text={user.name}", f"tasks/{task_id}", "data"):
        auditor.open(path)
        expect(
            auditor.main.locator("button:not([data-step], .filters *), [type=checkbox]")
        ).to_have_count(0)
    auditor.open("spend")
    expect(auditor.rows.filter(has_text=f"owner {user.name}").get_by_role("button")).to_have_count(
        0
    )
    auditor.open("system")
    expect(auditor.main.get_by_role("button", name="Rebuild")).to_have_count(0)
    expect(auditor.rows.filter(has_text=user.name).get_by_role("button")).to_have_count(0)
    user.open("")
    expect(user.page.get_by_role("navigation").get_by_role("link", name="Data")).to_have_count(0)


def test_one_principal_sees_nothing_of_another(user, visitor):
    job_id = user.client.jobs.wait(
        user.client.jobs.spawn("charge", input={"card": "expired"}).job_id
    ).job_id
    tree_id, task_id = work.start_complaint(user.client), work.create_digest(user.client)
    run = user.client.command("task.execute", task_id=task_id)["run_key"]
    position = user.client.audit.log(job_id=job_id).items[0].position
    stranger = visitor()
    for path in (
        f"jobs/{job_id}",
        f"trees/{tree_id}",
        f"tasks/{task_id}",
        f"runs/{run}",
        f"jobs/{job_id}?at={position}",
    ):
        stranger.open(path)
        expect(stranger.main.locator("h1")).to_have_text("Not found")
    stranger.open(f"history?event={position}")
    expect(stranger.card("Why").locator("strong")).to_have_text("Not found")
    expect(stranger.card("Events")).to_be_visible()
    lists = ("inbox?for=anyone", "jobs", "trees", "tasks", "sends", "spend", "history", "system")
    for path in ("", *lists, f"search?text={job_id[:8]}"):
        stranger.open(path)
        shown = stranger.page.content()
        assert not [one for one in (user.name, job_id, tree_id, task_id, "digest") if one in shown]
        assert stranger.main.locator("h1").count() == 1


def test_markup_in_any_text_stays_text(user):
    client, tags = user.client, {MARKUP: MARKUP}
    report = {"input": {"week": MARKUP}, "key": MARKUP, "title": MARKUP, "objective": MARKUP}
    job_id = client.jobs.spawn("weekly_report", tags=tags, **report).job_id
    nodes = [drafts.message(MARKUP, "user"), drafts.structured({MARKUP: 1}), drafts.error(MARKUP)]
    tree = client.trees.append(nodes, key=MARKUP, tags=tags)
    task_id = client.tasks.create(MARKUP, MARKUP, entrypoint="digest", tags=tags).task_id
    run = client.command("task.execute", task_id=task_id)["run_key"]
    client.command("token.add", digest=job_id * 2, name=MARKUP)
    spawned = client.audit.log(job_id=job_id).items[0].position
    node = f"trees/{tree.tree_id}?node={tree.node_ids[0][0]}"
    for path in (
        *("", "jobs", "trees", "tasks", "system", f"jobs/{job_id}", node, f"{node}&view=chat"),
        *(f"tasks/{task_id}", f"runs/{run}", f"history?event={spawned}"),
        "search?text=bold",
    ):
        user.open(path)
        expect(user.main).to_contain_text(MARKUP)
        expect(user.main.locator("img, b")).to_have_count(0)
    refused = (
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    )
    assert user.page.evaluate(refused) == "TypeError"


def test_it_can_be_used_from_the_keyboard(user):
    older, newer = (
        user.client.jobs.spawn("nobody", title=one).job_id for one in ("Older", "Newer")
    )
    user.open("")
    keys, title = user.page.keyboard, user.main.locator("h1")
    keys.type("gj")
    expect(user.main.locator("tbody tr")).to_have_count(2)
    keys.type("jj")
    keys.press("Enter")
    expect(title).to_have_text("Older")
    assert user.page.url.endswith(older)
    keys.type(f"/{newer}\n")
    expect(title).to_have_text("Newer")
    user.page.go_back()
    expect(title).to_have_text("Older")
    keys.type("?")
    expect(user.page.get_by_role("dialog")).to_contain_text("Next or previous row")


def test_it_follows_the_systems_theme_until_another_is_chosen(visitor):
    user = visitor(color_scheme="dark")
    user.open("")
    page = user.page
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 18, 19)")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 246)")


def test_the_printed_link_signs_in_and_the_page_outlives_a_killed_server(
    new_page, processes, postgres_db, nats
):
    arguments = (postgres_db, nats, "--http", free_port(), "--admin", "ada")
    server = processes.serve(*arguments).wait_for_output("token=")
    page = new_page()
    page.goto(re.search(r"http://127\.0\.0\.1:\S+", server.output)[0])
    expect(page.locator(".who strong")).to_have_text("ada")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    server.kill_9()
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    expect(page.locator("h1")).to_have_text("Overview")
    processes.serve(*arguments)
    with connect_blocking(nats.url, principal="ada") as client:
        client.jobs.spawn("nobody_offers_this")
    expect(page.locator(".tile", has_text="Queued").locator("strong")).to_have_text("1")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
