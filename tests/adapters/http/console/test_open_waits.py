"""Jobs with several open waits, parallel steps and rounds, driven by a worker of the test's own."""

import re
import time

import pytest
from playwright.sync_api import expect

from tasktrail import drafts
from tests.support.manual_worker import claim_one

MARKUP = "<b>budget</b>"
TEXT = {"type": "string"}


@pytest.fixture
def user(visitor):
    return visitor("worker")


def send(form, text):
    form.get_by_label("Answer").fill(text)
    form.get_by_role("button", name="Send answer").click()


def answers(user, job_id):
    events = user.client.audit.log(job_id=job_id, type=["job.signalled"]).items
    return [(event.body["wait_key"], event.body["payload"]) for event in events]


def test_every_wait_is_shown_and_each_signal_has_a_form_that_keeps_what_was_typed(user, visitor):
    lawyer = visitor()
    lease = user.start_job()
    lease.sleep("nap", 3600)
    lease.ask("date", prompt="When?", payload_schema=TEXT)
    lease.ask(MARKUP, prompt="How much?", payload_schema=TEXT)
    lease.ask("legal", prompt="Is it legal?", senders=[lawyer.name])
    lease.suspend()

    user.open("")
    questions = user.card("Waiting for you").locator("li a")
    expect(questions).to_have_text(["When?", "How much?"])
    user.open("jobs")
    expect(user.main.locator("tbody tr")).to_contain_text("the signal go, the signal go, 1 more")
    lawyer.open(f"jobs/{lease.job_id}")
    expect(lawyer.questions).to_have_text([re.compile("Is it legal")])

    user.click("Launch", "link")
    waits = user.card("Details").locator(".wait .quiet")
    expect(waits).to_have_text(["nap", "date", MARKUP, "legal"])
    expect(user.questions.get_by_role("button")).to_have_count(2)
    user.questions.nth(1).get_by_label("Answer").fill("a million")
    send(user.questions.first, "in May")
    expect(waits).to_have_text(["nap", MARKUP, "legal"])
    user.questions.first.get_by_role("button").click()
    expect(waits).to_have_text(["nap", "legal"])
    assert answers(user, lease.job_id) == [("date", "in May"), (MARKUP, "a million")]


def test_an_answer_from_a_page_that_is_out_of_date_does_not_reach_the_next_round(user):
    lease = user.start_job()
    lease.ask("ask", prompt="First?", payload_schema=TEXT)
    user.open(f"jobs/{lease.job_id}")
    held = user.hold("job.signal")
    with user.page.expect_request("**/command/job.signal"):
        send(user.questions, "for the first")

    lease("continue")
    claim_one(user.client.command, user.name).ask("ask", prompt="Second?", payload_schema=TEXT)
    expect(user.questions).to_contain_text("Second?")
    held[0].continue_()
    user.is_told("no longer open")
    expect(user.questions.get_by_label("Answer")).to_have_value("")
    assert answers(user, lease.job_id) == []


def test_a_tree_shows_the_questions_of_a_call_that_is_still_running(user):
    claim = user.offer_tool("review")
    tree_id = user.client.trees.append(drafts.tool_call("review")).tree_id
    lease = claim()
    for key in ("style", "facts"):
        lease.ask(key, prompt=f"Good {key}?", payload_schema={"type": "boolean"})

    user.open(f"trees/{tree_id}")
    expect(user.questions.locator("p")).to_have_text(["Good style?", "Good facts?"])
    user.questions.nth(1).get_by_role("button", name="No").click()
    expect(user.questions.locator("p")).to_have_text(["Good style?"])
    assert answers(user, lease.job_id) == [("facts", False)]


def test_the_timeline_draws_what_overlaps_what_was_abandoned_and_each_round(user):
    lease = user.start_job()
    began = time.monotonic()
    lease.ask("first")
    lease.ask("second")
    lease("record_input", key="a", input="what a was given")
    time.sleep(0.05)  # So that the bars have a width.
    for key in "ab":
        lease.step(key, ran_us=int((time.monotonic() - began) * 1e6))
    lease.abandon("step", "slow")
    user.client.jobs.signal(lease.job_id, "go")
    lease.abandon("wait", "second")
    time.sleep(0.05)
    lease.step("after", ran_us=0)
    lease("continue")
    again = claim_one(user.client.command, user.name)
    again.sleep("nap", 3600)
    again("succeed")

    user.open(f"jobs/{lease.job_id}")
    timeline = user.card("Timeline")
    rows = timeline.locator("li").filter(has_not_text="In the queue")
    expect(rows.locator(".label")).to_have_text(
        [
            "On a worker (claim 1)",
            "Signal: go first",
            "Signal: go second, abandoned",
            "a",
            "b",
            "slow abandoned",
            "after",
            "Round 1: continued as new",
            "On a worker (claim 2)",
            "Sleep: nap abandoned",
        ]
    )
    ends = "bars => bars.map(({style}) => [style.left, style.width].map(parseFloat))"
    bars = [(left, left + width) for left, width in rows.locator(".bar").evaluate_all(ends)]
    first, second, a, b, _, after = bars[1:7]
    side_by_side = [first, second, a, b]
    assert max(left for left, _ in side_by_side) < min(right for _, right in side_by_side)
    assert after[0] > max(right for _, right in side_by_side)
    began = [one.get_attribute("datetime") for one in rows.locator(".began time").all()]
    assert len(began) == len(bars) and began[3] < began[6]
    rows.nth(3).locator("summary").click()
    expect(timeline.get_by_text("what a was given")).to_be_visible()
    expect(user.card("Details")).to_contain_text("Round1")


def test_a_conversation_goes_on_while_an_approver_reads_the_call_and_refuses_it(user, visitor):
    approver, guide, pay = visitor(), user.offer_tool("guide"), user.offer_tool("pay")
    call = drafts.tool_call("pay", {"to": MARKUP})
    tree_id = user.client.trees.append(call, entry_node="guide").tree_id
    paying = pay()
    paying("await_approval", key="call-approval", approvers=[approver.name])

    user.open(f"trees/{tree_id}")
    user.main.get_by_label("Message").fill("Any news?")
    user.click("Send")
    expect(user.main.locator(".bubble")).to_have_text(["Any news?"])
    guiding = guide()
    place = {"tree_id": tree_id, "node_id": user.client.trees.info(tree_id).tip}
    for attempt, text in enumerate(["It is pai", "Not yet."], 1):
        guiding("stream", text=text, attempt=attempt, **place)
        expect(user.main.locator(".typing")).to_have_text(text)
    guiding("end_call", chains=drafts.message("Not y", label=["cut"]))
    expect(user.main.get_by_text("Cut short")).to_be_visible()

    approver.open(f"jobs/{paying.job_id}")
    expect(approver.questions.get_by_label("Details")).to_contain_text(f'"to": "{MARKUP}"')
    approver.questions.get_by_label("Reason").fill("Too much")
    approver.click("Refuse")
    expect(approver.main.locator("h1")).to_have_text("Thank you")
    approver.page.reload()
    expect(approver.main).to_contain_text("Your answer was delivered at")
    user.open(f"jobs/{paying.job_id}")
    expect(user.card("Answers")).to_contain_text(f"call pay?Refused: Too much{approver.name} · ")
    refusal = {"approved": False, "reason": "Too much"}
    assert answers(user, paying.job_id) == [("call-approval", refusal)]
