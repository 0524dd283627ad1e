"""What the shop is asked to do, and what its scripted model says."""

from itertools import cycle
from typing import Any

from tasktrail import BlockingClient, drafts
from tasktrail.testing import Reply

COMPLAINT = "My desk, order 4417, was due on Monday. Where is it?"
WISH = "Send me another one, please."
QUESTION = {"question": "Where should it go?", "options": ["Same address", "A pickup point"]}
OVERLOADING = "Is the model busy?"
TAGS = {"customer": "acme"}
AGENT: Any = {
    "entry_node": "entryNode",
    "tool_settings": {"entryNode": {"use_tool_chooser": False}},
}


def reply_to(request: dict[str, Any]) -> Reply:
    said = [one for one in request["messages"] if one["role"] != "system"]
    last = str(said[-1]["content"])
    if last == COMPLAINT:
        order, stock = ("look_up_order", {"number": 4417}), ("check_stock", {"item": "walnut desk"})
        return Reply(calls=[order, stock])
    if last == OVERLOADING:
        return Reply("The model is overloaded.", status=503, retry_after="30")
    if "in_stock" in last:
        return Reply(
            "It is **held at the depot**. We have 3 in stock, so I can send another today."
        )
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
    return client.trees.say(COMPLAINT, timeout=60, key=key, tags=TAGS, **AGENT).tree_id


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
    client.command("price.set", model="scripted", input=3, output=15)
    for order in range(4400, 4440):
        card = "expired" if order % 13 == 0 else "valid"
        client.jobs.spawn("charge", key=f"order {order}", input={"card": card})
    tour(client, own="local")
    hourly: Any = {"repeat": [{"frequency": "hourly"}]}
    client.tasks.create("Stock check", "Say which items are running low.", **hourly)
    mail: Any = {"trigger": {"medium": "email", "judge": "none"}}
    client.tasks.create("Answer complaints", "Look up the order, and offer a remedy.", **mail)


def tour(client: BlockingClient, own: str) -> dict[str, str]:
    """Makes some work of each kind for the principal `own`, and returns a path to every page."""
    client.budgets.set(owner=own, tokens=50_000, per="month")
    report, tree_id = start_report(client), start_complaint(client)
    answer = client.trees.info(tree_id).tip
    replay = client.command("tree.replay", tree_id=tree_id)["tree_id"]
    client.query("replay.get", tree_id=replay)
    client.trees.say(WISH, tree_id=tree_id, timeout=60)
    failed = client.jobs.wait(client.jobs.spawn("charge", input={"card": "expired"}).job_id).job_id
    run = client.command("task.execute", task_id=(task_id := create_digest(client)))["run_key"]
    client.tasks.run(run).result(timeout=60)
    return {
        "overview": "",
        **{name: name for name in ("inbox", "jobs", "trees", "tasks", "sends", "data", "system")},
        "spend": "spend?unit=tokens",
        "job": f"jobs/{report}",
        "failed job": f"jobs/{failed}",
        "conversation": f"trees/{tree_id}",
        "outline": f"trees/{tree_id}?view=tree&node={answer}&context=model",
        "replay": f"replays/{replay}",
        "task": f"tasks/{task_id}",
        "run": f"runs/{run}",
        "history": f"history?event={client.audit.why(failed).items[0].position}",
        "search": "search?text=order",
    }
