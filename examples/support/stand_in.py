"""Three rules that stand in for a language model."""

import re
from typing import Any

from tasktrail.testing import Reply


def reply_to(request: dict[str, Any]) -> Reply:
    messages = [one for one in request["messages"] if one["role"] != "system"]
    if messages[-1]["role"] == "tool":
        # Pass on the tool's result, without its label.
        return Reply(re.sub(r"^\[result\d+\] ", "", messages[-1]["content"]))

    said = [one["content"] for one in messages if one["role"] == "user"]
    order_ids = re.findall(r"\b[A-Z]\d+\b", " ".join(said))
    if not order_ids:
        return Reply("Which order is this about?")

    tool = "refund" if "refund" in said[-1].lower() else "find_order"
    return Reply(calls=[(tool, {"order_id": order_ids[-1]})])
