"""What the shop is asked to do, and what its scripted model says."""

from itertools import cycle
from typing import Any

from tasktrail import BlockingClient, drafts
from tasktrail.testing import Reply

COMPLAINT = "My desk, order 4417, was due on Monday. Where is it?"
WISH = "Send me another one, please."
QUESTION = {"question": "Where should it go?", "options": ["Same address", "A pickup point"]}
TAGS = {"customer": "acme"}


def reply_to(request: dict[str, Any]) -> Reply:
    said = [one for one in request["messages"] if one["role"] != "system"]
    last = str(said[-1]["content"])
    if last == COMPLAINT:
        order, stock = ("look_up_order", {"number": 4417}), ("check_stock", {"item": "walnut desk"})
        return Reply(calls=[order, stock])
    if "in_stock" in last:
        return Reply("It is held at the depot. We have 3 in stock, so I can send another today.")
    if last == WISH:
        return Reply(calls=[("askClarifyingQuestions", {"questions": [QUESTION]})])
    if "answer" in last:
        return Reply(calls=[("send_replacement", {"number": 4417})])
    if "leaves today" in last:
        return Reply("Done. A new desk leaves today, by express.")
    return Reply("This model is scripted, and has no more to say.")


def start_report(client: BlockingClient, week: int = 52) -> str:
    title = f"Report for week {week}"
    return client.jobs.spawn("weekly_report", input={"week": week}, title=title, tags=TAGS).job_id


def start_complaint(client: BlockingClient, key: str = "Order 4417") -> str:
    settings = {"entryNode": {"use_tool_chooser": False}}
    options: Any = {"entry_node": "entryNode", "tool_settings": settings, "key": key, "tags": TAGS}
    return client.trees.say(COMPLAINT, timeout=60, **options).tree_id


def create_digest(client: BlockingClient) -> str:
    weekdays = {"cron": "0 9 * * 1-5"}
    about = "Tell the team how many tickets are open."
    options: Any = {"entrypoint": "digest", "repeat": [weekdays], "timezone": "Europe/Berlin"}
    return client.tasks.create("Morning digest", about, **options).task_id


def run_reindex(client: BlockingClient, children: int) -> str:
    job_id = client.jobs.spawn("reindex", input=children).job_id
    client.jobs.result(job_id, timeout=600)
    return job_id


def write_transcript(client: BlockingClient, nodes: int) -> str:
    roles = cycle(("user", "assistant"))
    messages = [drafts.message(f"Message {number + 1}", next(roles)) for number in range(nodes)]
    return client.trees.append(messages).tree_id


def fill(client: BlockingClient) -> None:
    for order in range(4400, 4440):
        card = "expired" if order % 13 == 0 else "valid"
        client.jobs.spawn("charge", key=f"order {order}", input={"card": card})
    start_report(client)
    client.command("tree.say", tree_id=start_complaint(client), text=WISH)
    client.tasks.execute(create_digest(client)).result(timeout=60)
    hourly: Any = {"repeat": [{"frequency": "hourly"}]}
    client.tasks.create("Stock check", "Say which items are running low.", **hourly)
    mail: Any = {"trigger": {"medium": "email", "judge": "none"}}
    client.tasks.create("Answer complaints", "Look up the order, and offer a remedy.", **mail)
