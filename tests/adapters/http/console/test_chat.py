"""A conversation: reading it, writing in it, what its model was sent, and its replay."""

import json
import re

from playwright.sync_api import expect

from infra.showcase import work
from tasktrail import drafts

REPLY = """# Plan
1. **Pack** the `desk`
2. See [the map](https://example.com/map), not [this](javascript:alert(1))

![pixel](https://example.com/pixel.png) <script>alert(1)</script>

| a | b |
|---|---|
| 1 | 2 |
"""


def test_a_models_markdown_is_rendered_safely_and_a_persons_text_stays_as_typed(user):
    said = [drafts.message("**as typed**", "user"), drafts.message(REPLY, "assistant")]
    user.open(f"trees/{user.client.trees.append(said).tree_id}?view=chat")
    mine, reply = user.main.locator(".bubble").all()
    expect(mine).to_have_text("**as typed**")
    expect(reply.locator("li strong")).to_have_text("Pack")
    expect(reply.locator("td")).to_have_text(["1", "2"])
    expect(reply).to_contain_text("<script>alert(1)</script>")
    expect(reply.locator("img, script")).to_have_count(0)
    links = reply.locator("a").evaluate_all("links => links.map(one => [one.protocol, one.rel])")
    assert links == [["https:", "noopener noreferrer"]] * 2

    mine.click(click_count=3)
    user.client.trees.append(
        drafts.message("more"), tree_id=user.client.trees.list().items[0].tree_id
    )
    expect(user.main.locator(".bubble")).to_have_count(3)
    assert user.page.evaluate("getSelection().toString().trim()") == "**as typed**"


def test_whole_values_are_shown_on_demand_and_stay_open(user):
    long, huge = "a" * 9_000 + "END", "b " * 200_000 + "END"
    nodes = [drafts.message(long), drafts.message(huge), drafts.structured(["c" * 400, "END"])]
    tree_id = user.client.trees.append(nodes).tree_id
    user.open(f"trees/{tree_id}?view=chat")
    ends = user.card("Nodes").get_by_text("END").filter(visible=True)
    expect(ends).to_have_count(0)
    user.click("Show all 9,003 characters")
    user.click("Show this long message (400 kB)")
    user.main.locator(".work summary").click()
    expect(ends).to_have_count(3)
    user.client.trees.append(drafts.message("more"), tree_id=tree_id)
    expect(user.main.locator(".bubble")).to_have_count(3)
    expect(ends).to_have_count(3)


def test_each_message_names_its_author_even_if_it_had_to_wait(worker, visitor):
    admin, claim = visitor("admin"), worker.offer_tool("guide")
    tree_id = worker.client.command("tree.say", text="First", entry_node="guide")["tree_id"]
    lease = claim()
    admin.open(f"trees/{tree_id}")
    box = admin.main.get_by_label("Message")
    box.press_sequentially("One")
    box.press("Shift+Enter")
    box.press_sequentially("Two")
    box.press("Enter")
    expect(admin.main.locator(".queued li")).to_contain_text(admin.name)

    lease("end_call", chains=drafts.message("Noted", "assistant"))

    speakers = admin.main.locator(".speaker strong")
    expect(speakers).to_have_text([worker.name, "assistant", admin.name])
    assert admin.main.locator(".bubble").last.inner_text() == "One\nTwo"


def test_a_model_call_that_is_being_retried_says_so(user):
    said = user.client.command("tree.say", text=work.OVERLOADING, **work.AGENT)
    user.open(f"trees/{said['tree_id']}")
    expect(user.main.locator(".delay")).to_contain_text(
        re.compile(r"The call to the model has failed: .*503.* It is tried again at")
    )
    user.client.trees.cancel(said["tree_id"])
    expect(user.main.locator(".delay:not(.gone)")).to_have_count(0)


def test_for_the_model_shows_the_recorded_request_and_marks_what_it_holds(user):
    tree_id = work.start_complaint(user.client)
    user.client.trees.configure(
        tree_id, {"entryNode": {"use_tool_chooser": False, "context_size": 1}}
    )
    user.client.trees.say("Thanks", tree_id=tree_id)
    user.open(f"trees/{tree_id}?context=model")
    marked = user.main.locator(".in-context")

    user.main.locator(".said", has_text="held at the depot").get_by_text("inspect").click()
    expect(marked).to_contain_text([work.COMPLAINT, "look_up", "walnut", "check_stock", "in_stock"])
    expect(marked).to_have_count(5)

    user.main.locator(".said").last.get_by_text("inspect").click()
    expect(marked).to_have_text(["Thanks"])
    shown = json.loads(user.card("Node").locator("pre").inner_text())
    assert [one["content"] for one in shown["messages"] if one["role"] != "system"] == ["Thanks"]

    user.main.locator(".said").first.get_by_text("inspect").click()
    expect(user.card("Node")).to_contain_text("No request to a model is recorded")
    expect(marked).to_have_count(0)


def test_for_the_model_marks_a_summary_in_place_of_the_turns_that_it_covers(user):
    settings = {"entryNode": {"use_tool_chooser": False, "context_window": 4000}}
    agent, stories = {"entry_node": "entryNode", "tool_settings": settings}, []
    nodes = []
    while not any("summary" in (node.label or ()) for node in nodes):
        stories.append(f"Story {len(stories)}.")
        turn = user.client.trees.say(stories[-1] + " It goes on." * 100, key="long", **agent)
        nodes = user.client.trees.get(turn.tree_id)
    for extra in (None, "Story the last."):
        if extra:
            stories.append(extra)
            turn = user.client.trees.say(extra, tree_id=turn.tree_id)
        user.open(f"trees/{turn.tree_id}?view=tree&node={turn.answer.id}&context=model")
        with user.page.expect_download() as download:
            user.click("Download its exact bytes")
        request = download.value.path().read_text()
        marked = user.main.locator(".in-context").all_inner_texts()

        sent = [story for story in stories if story in request]
        assert sent and stories[0] not in sent
        assert [story for story in stories if story in "".join(marked)] == sent
        assert sum("no more to say" in text for text in marked) == request.count("no more to say")


def test_a_replay_is_started_and_shown_beside_its_original(user):
    tree_id = work.start_complaint(user.client)
    user.open(f"trees/{tree_id}")
    user.click("Replay")
    user.in_dialog("Replay", JSON='{"temprature": 0}')
    expect(user.dialog.get_by_role("alert")).to_contain_text("temprature")
    user.in_dialog("Replay", JSON='{"temperature": 0}')

    expect(user.status).to_have_text("completed")
    turn = user.card("Turn 1")
    expect(turn.locator(".badge")).to_have_text("same")
    expect(turn.locator(".bubble")).to_contain_text([work.COMPLAINT, "in stock", "in stock"])
    expect(user.rows).to_contain_text(["Original2", "Replay2"])
