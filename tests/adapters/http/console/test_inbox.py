"""The inbox, and the questions of children and sub-agents."""

import pytest
from playwright.sync_api import expect

from infra.showcase import work
from tasktrail import drafts
from tests.support.manual_worker import claim_one

YES_OR_NO = {"type": "boolean"}


def test_the_inbox_pages_through_all_that_waits_for_me(worker, visitor):
    approver, lease = visitor(), worker.start_job()
    for number in range(22):
        lease.ask(f"k{number}", prompt=f"Item {number}?", payload_schema=YES_OR_NO)
    lease.ask("pay", prompt="Pay?", details={"sum": 90}, senders=[approver.name])
    prompts = worker.questions.locator("p.prose")

    worker.open("inbox")
    expect(prompts).to_have_text([f"Item {number}?" for number in range(20)])
    worker.click("More questions", "link")
    expect(prompts).to_have_text(["Item 20?", "Item 21?"])
    worker.questions.first.get_by_role("button", name="No").click()
    expect(worker.main.get_by_role("status")).to_have_text("Your answer was delivered: No")
    expect(prompts).to_have_text(["Item 21?"])

    approver.open("inbox")
    expect(approver.questions.get_by_label("Details")).to_contain_text('"sum": 90')
    expect(approver.questions).to_contain_text(f"From a job of {worker.name}")
    assert "Launch" not in approver.page.content()
    for typed, problem in (("  ", "The answer is empty."), ("yes", "That is not JSON")):
        approver.questions.get_by_role("textbox").fill(typed)
        approver.click("Send answer")
        expect(approver.questions.get_by_role("alert")).to_contain_text(problem)
    approver.questions.get_by_role("textbox").fill('"yes"')
    approver.click("Send answer")
    expect(approver.main).to_contain_text("Nothing waits for you")

    worker.open(f"jobs/{lease.job_id}")
    answers = worker.card("Answers").locator("li")
    expect(answers).to_contain_text([f'Pay?"yes"{approver.name}', f"Item 20?No{worker.name}"])


def test_an_answer_is_shown_under_the_question_that_has_taken_it(worker):
    lease = worker.start_job()
    for key in "AB":
        lease.ask(key, prompt=f"Ship {key}?")
    for payload in (True, False, "early", "spare"):
        worker.client.jobs.signal(lease.job_id, "go", payload)
    lease.ask("C", prompt="Ship C?")

    worker.open(f"jobs/{lease.job_id}")

    expect(worker.card("Answers").locator("li")).to_contain_text(
        ['no wait has taken"spare"', 'Ship C?"early"', "Ship B?No", "Ship A?Yes"]
    )


def test_a_job_shows_the_questions_of_its_children(worker):
    parent = worker.start_job()
    parent("spawn", handler=worker.name, key="legal")
    child = claim_one(worker.client.command, worker.name)
    worker.open(f"jobs/{parent.job_id}")
    child.ask("sign", prompt="Sign it?", payload_schema=YES_OR_NO)

    expect(worker.questions).to_contain_text(f"From {worker.name} (legal)")
    worker.click("Yes")
    worker.is_told("delivered")
    [signal] = worker.client.audit.log(job_id=child.job_id, type="job.signalled").items
    assert signal.body["payload"] is True


@pytest.mark.parametrize("older_questions", [0, 11])
def test_a_reply_in_a_conversation_answers_its_sub_agent_whose_tokens_count(
    worker, older_questions
):
    claim = worker.offer_tool("delegate")
    tree_id = worker.client.trees.append(
        drafts.tool_call("delegate"), entry_node="entryNode"
    ).tree_id
    settings = {"entryNode": {"use_tool_chooser": False}}
    lease = claim()
    for number in range(older_questions):
        lease.ask(f"k{number}")
    said = lease("say", key="sub", text=work.WISH, entry_node="entryNode", tool_settings=settings)
    worker.open(f"trees/{tree_id}")
    if older_questions:
        worker.click("More questions", "link")
    expect(worker.questions.get_by_label("Where should it go?")).to_be_visible()
    if older_questions:
        worker.click("Oldest questions", "link")
        expect(worker.questions).to_have_count(10)

    worker.main.get_by_label("Message").fill("To my office")
    worker.click("Send")

    expect(worker.card("Tokens")).to_contain_text("3 to scripted")
    values = [node.content.data for node in worker.client.trees.get(said["tree_id"])]
    assert [{"question": "Where should it go?", "answer": "To my office"}] in values
