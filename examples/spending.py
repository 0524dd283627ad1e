"""A projection of your own: the tokens that each owner has spent on each day.

tasktrail serve --projection examples.spending:tokens_by_day
tasktrail query projections.rows '{"name": "tokens_by_day", "prefix": "2027-03"}'
"""

from tasktrail import EventInfo, Rows, projection


@projection("usage.recorded")
def tokens_by_day(event: EventInfo, rows: Rows) -> None:
    day, used = event.at.date().isoformat(), event.body or {}
    rows.set(day, rows.get(day, 0) + used["input_tokens"] + used["output_tokens"])
