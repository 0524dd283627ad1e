"""The results of a search, as readers see them."""

from tasktrail.domain.wire.messages import Page, Result


class Hit(Result):
    """A task or a node, with the beginning of its text. `score` is the cosine similarity."""

    score: float
    text: str
    task_id: str | None
    tree_id: str | None
    node_id: str | None


class Hits(Page[Hit]):
    """The best matches. `lag` counts the events that the search index has not read yet."""

    lag: int
