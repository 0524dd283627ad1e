"""The work behind `format_1_conversations.*.gz`, which a release of format 1 exported.

The second file has the body of each request that its model was sent, by the key of its tree.
"""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

from tasktrail import App, testing
from tasktrail.testing import Reply

EXPORT = Path(__file__).with_suffix(".jsonl.gz")
REQUESTS = Path(__file__).with_suffix(".requests.json.gz")
NOW = datetime(2027, 1, 1, tzinfo=UTC)
QUESTION = Reply(calls=[("askClarifyingQuestions", {"questions": [{"question": "Which?"}]})])


def make_app(model):
    app = App(sandbox=False, model=model)

    @app.tool
    def weather(city: str) -> dict:
        """The weather of a city."""
        if city == "Atlantis":
            raise LookupError("no such city")
        return {"city": city}

    return app


async def make_conversations(db):
    """Shows how the files were made. No test calls it, since only format 1 can write that log."""
    sent = {}
    with testing.scripted_model() as model:
        async with testing.engine(make_app(model.model), db=db, now=NOW) as engine:
            client = engine.client

            async def say(key, text, *script, files=None, **settings):
                model.script += script
                options = {"entry_node": "entryNode", "tool_settings": {"entryNode": settings}}
                await client.command("tree.say", key=key, text=text, files=files, **options)
                await engine.settle()
                sent.setdefault(key, []).extend(model.requests)
                model.requests.clear()

            note = await client.files.register("Grüße".encode(), name="a.txt")
            image = await client.files.register(b"\x89PNG", name="b.png", type="image/png")
            rich = {"use_multimodal": True, "tool_chooser_min_tools": 1}
            choice = Reply(calls=[("entryNode", {"allowedTools": ["weather"]})])
            cities = [("weather", {"city": city}) for city in ("Köln\0", "Atlantis")]
            script = [choice, Reply("Let me see.", cities), "Mild."]
            await say("rich", "Warm?", *script, files=[note.file_id, image.file_id], **rich)
            await say("rich", "Thanks", choice, "Bye.", **rich)
            await say("asking", "Book it", QUESTION)
            await say("limited", "Hello", Reply("slow down", status=429, retry_after="60"))
            await say("overflowed", "fact-1", "Noted.")
            too_long = [Reply("the request exceeds the available context size", status=400)] * 5
            await say("overflowed", "huge " * 5000, *too_long)
    REQUESTS.write_bytes(gzip.compress(json.dumps(sent).encode(), mtime=0))
