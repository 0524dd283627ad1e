"""The pages of jobs, trees and tasks, and their actions."""

import re
from datetime import datetime

from playwright.sync_api import expect

from infra.showcase import work
from tasktrail import drafts
from tests.support.tasks import EVIDENCE


def test_a_job_shows_its_graph_and_timeline_and_goes_on_when_it_is_answered(user):
    user.open("jobs")
    expect(user.main).to_contain_text("No jobs yet")
    job_id = work.start_report(user.client)
    user.click("Report for week 52", "link")
    expect(user.questions).to_contain_text("Send this to the team?")

    graph = user.card("Graph").locator(".graph")
    expect(graph.locator(".box em")).to_have_text(["suspended"] + ["succeeded"] * 5)
    expect(graph.locator("path.owns")).to_have_count(5)
    expect(graph.locator("path.feeds")).to_have_count(5)
    timeline = user.card("Timeline")
    steps = ["plan", "draft attempt 1, failed", "draft attempt 2"]
    expect(timeline.locator(".step .label")).to_have_text(steps)
    timeline.get_by_text("attempt 1, failed").click()
    expect(timeline.get_by_text("has answered 503").first).to_be_visible()
    expect(timeline).to_contain_text("Signal: approval")

    user.click("Yes")
    expect(user.status).to_have_text("succeeded")
    expect(user.card("Output")).to_contain_text("sent to 14 people")
    expect(user.card("Outbound ledger").locator(".badge")).to_have_text(["sent"])
    assert user.client.jobs.result(job_id) == "sent to 14 people"
    graph.get_by_role("link", name="analyse succeeded · mood").click()
    expect(user.card("Timeline").locator(".step .label")).to_have_text(["count"])


def test_a_job_is_paused_resumed_and_cancelled(user):
    job_id = user.client.jobs.spawn("nobody_offers_this").job_id
    user.open(f"jobs/{job_id}")
    user.click("Pause")
    expect(user.status).to_have_text(["queued", "paused"])
    user.click("Resume")
    expect(user.status).to_have_text(["queued"])
    user.click("Cancel job")
    user.page.get_by_role("button", name="Go back").click()
    assert user.client.jobs.get(job_id).status == "queued"
    user.confirm("Cancel job")
    expect(user.status).to_have_text("cancelled")
    assert user.client.jobs.get(job_id).status == "cancelled"


def test_a_failed_job_is_found_and_retried_with_its_steps_kept(user):
    jobs = user.client.jobs
    jobs.wait(jobs.spawn("charge", key="good", input={"card": "valid"}).job_id)
    failed = jobs.wait(jobs.spawn("charge", input={"card": "expired"}, tags=work.TAGS).job_id)
    user.open("jobs")
    rows = user.rows
    expect(rows).to_have_count(2)
    user.main.get_by_label("Tags").fill("customer = acme")
    user.click("Filter")
    expect(rows).to_have_text([re.compile("the card has expired")])
    user.click("Succeeded", "link")
    expect(user.main).to_contain_text("No jobs match")
    user.click("Failed", "link")
    user.click("charge", "link")
    user.click("Retry")
    expect(user.card("Details")).to_contain_text(f"Retry of{failed.job_id[:8]}")
    expect(user.card("Timeline")).to_contain_text("reserve stock kept")


def test_a_large_value_is_downloaded_or_shown_whole(user):
    text = "é" * 400_000
    user.open(f"jobs/{user.client.jobs.spawn('nobody_offers_this', input=text).job_id}")
    with user.page.expect_download() as download:
        user.click("Download (800 kB)")
    assert download.value.path().read_text("utf-8") == f'"{text}"'
    user.click("Show")
    user.click("Show all 400,002 characters")
    assert user.card("Input").locator("pre").text_content() == f'"{text}"'


def test_awkward_values_are_shown_exactly(user):
    value, tags = [{"toString": "x"}, [2**60 + 1]], {"a=b": " x, 100%"}
    user.client.jobs.spawn("nobody_offers_this", title="", input=value, tags=tags)
    user.client.jobs.spawn("other")
    user.open("jobs")
    user.click("nobody_offers_this", "link")
    expect(user.card("Input")).to_contain_text(str(2**60 + 1))
    user.main.locator(".chip").click()
    expect(user.main.locator("tbody tr")).to_have_text([re.compile("nobody_offers_this")])


def test_an_auditor_sees_a_question_and_is_offered_no_action(user, visitor):
    auditor = visitor("auditor")
    auditor.open(f"jobs/{work.start_report(user.client)}")
    expect(auditor.questions).to_contain_text("Send this")
    expect(auditor.main.locator("button:not([data-step])")).to_have_count(0)


def test_a_file_of_a_node_is_downloaded(user):
    file = user.client.files.register(b"abc", name="a.txt")
    tree = user.client.trees.append(drafts.attachments([file.file_id]))
    user.open(f"trees/{tree.tree_id}?node={tree.node_ids[0][0]}")
    with user.page.expect_download() as download:
        user.click("a.txt (3 bytes)")
    assert download.value.path().read_bytes() == b"abc"


def test_a_conversation_goes_on_live_through_a_clarification(user):
    tree_id = work.start_complaint(user.client)
    user.open("trees")
    user.click("Order 4417", "link")
    bubbles = user.main.locator(".bubble")
    expect(bubbles).to_have_text([work.COMPLAINT, re.compile("held at the depot")])
    expect(user.main.locator(".work .kind")).to_have_text(["call", "result"] * 2)

    user.main.get_by_label("Message").fill(work.WISH)
    user.click("Send")
    user.click("A pickup point")
    user.click("Send answer")
    expect(bubbles.last).to_have_text("Done. A new desk leaves today, by express.")
    expect(user.card("Nodes")).to_contain_text('"answer":"A pickup point"')
    expect(user.status).to_have_text("idle")
    used = user.client.usage(tree_id=tree_id)
    figures = [str(used.input_tokens), str(used.output_tokens), "0", "no price", "5 to scripted"]
    expect(user.card("Tokens").locator("dd")).to_have_text(figures)


def test_a_tree_highlights_the_context_of_the_selected_node_and_folds(user):
    tree_id = work.start_complaint(user.client)
    nodes = user.client.trees.get(tree_id)
    answer = next(one for one in reversed(nodes) if one.content.type == "message")
    user.open(f"trees/{tree_id}?view=tree")
    expect(user.main.locator(".outline > li")).to_have_count(len(nodes))
    user.main.locator("a.node", has_text="We have 3 in stock").click()
    context = user.client.trees.context(tree_id, answer.id)
    expect(user.card("Node").locator("mark")).to_have_text(f"{len(context)} nodes")
    expect(user.main.locator(".in-context")).to_have_count(len(context))
    user.main.get_by_role("link", name="Fold").first.click()
    expect(user.main.locator(".outline .kind")).to_have_text(["user", "call"])


def test_a_message_shows_the_value_that_it_names_but_not_in_code(user):
    first = user.client.trees.append(drafts.message("42", "user"))
    named = "{{_t:" + first.node_ids[0][0] + "}}"
    reply = drafts.message(f"{named} `{named}`", "assistant")
    user.client.trees.append(reply, tree_id=first.tree_id, after=first.node_ids[0][0])
    user.open(f"trees/{first.tree_id}?view=chat")
    expect(user.main.locator(".bubble")).to_have_text(["42", f"42 {named}"])


def test_a_tree_is_paused_resumed_and_cancelled(user):
    tree_id = work.start_complaint(user.client)
    user.client.command("tree.say", tree_id=tree_id, text=work.WISH)
    user.open(f"trees/{tree_id}")
    expect(user.main.get_by_label("Where should it go?")).to_be_visible()
    user.click("Pause")
    expect(user.status).to_have_text(["busy", "paused"])
    user.main.get_by_label("Message").fill("To my home.")
    user.click("Send")
    expect(user.main.get_by_label("Where should it go?")).to_have_count(0)
    user.main.get_by_label("Message").fill("And a lamp.")
    user.click("Send")
    expect(user.main.locator(".queued .clipped")).to_have_text(["And a lamp."])
    user.confirm("Cancel work")
    expect(user.status).to_have_text(["idle", "paused"])
    user.click("Resume")
    expect(user.status).to_have_text(["idle"])
    expect(user.main.locator(".work", has_text="askClarifying").first).to_contain_text("cancelled")


def test_a_task_shows_its_firings_and_is_run_paused_and_cancelled(user):
    task_id = work.create_digest(user.client)
    user.open("tasks")
    expect(user.card("Next firings")).to_contain_text("Morning digest")
    user.card("Tasks").get_by_role("link", name="Morning digest").click()
    expect(user.card("Next firings").locator("li")).to_have_count(5)
    first = user.card("Next firings").locator("time").first.get_attribute("datetime")
    assert datetime.fromisoformat(first) == user.client.tasks.get(task_id).next_due_at
    expect(user.card("Outbound ledger")).to_contain_text("Nothing has been sent")

    user.click("Run now")
    expect(user.card("Result")).to_contain_text("12 open tickets")
    user.click(task_id[:8], "link")
    expect(user.card("Runs").locator(".badge")).to_have_text(["completed"])
    expect(user.card("Instances").locator(".badge")).to_have_text(["scheduled", "completed"])
    expect(user.card("Outbound ledger").locator(".badge")).to_have_text(["sent"])

    user.client.tasks.open_review(task_id)
    expect(user.card("Certification").locator(".badge")).to_have_text(["live", "open"])
    user.client.tasks.submit_certification(task_id, EVIDENCE, promotion_rationale="it is fixed")
    expect(user.card("Certification").locator(".badge")).to_have_text(["offline", "certified"])

    user.click("Pause")
    expect(user.card("Next firings")).to_contain_text("None while it is paused")
    user.click("Resume")
    expect(user.status).to_have_text(["scheduled"])
    user.confirm("Cancel task")
    expect(user.status).to_have_text("cancelled")
    user.client.tasks.delete(task_id)
    expect(user.status).to_have_text("deleted")


def test_a_run_is_paused_and_stopped(user):
    task = user.client.tasks.create("Report", "r", entrypoint="weekly_report", input={"week": 1})
    user.open(f"tasks/{task.task_id}")
    user.click("Run now")
    expect(user.card("Result")).to_contain_text("It is still running")
    user.click("Pause")
    expect(user.status).to_have_text(["running", "paused"])
    user.confirm("Stop run")
    expect(user.status.first).to_have_text("cancelled")
    user.click("Open its job", "link")
    expect(user.card("Timeline")).to_be_visible()
    expect(user.status.first).to_have_text("cancelled")
