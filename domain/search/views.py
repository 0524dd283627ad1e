"""The results of a search, as readers see them."""

from tasktrail.domain.wire.messages import Page, Result


class Hit(Result):
    """A task or a node, with the beginning of its text. `score` is the cosine."""

    score: float
    text: str
    task_id: str | None
    tree_id: str | None
    node_id: str | None


class Hits(Page[Hit]):
    """`lag` counts the events that the index has yet to see."""

    lag: int
