"""Search has threads of its own, so that a slow model holds up no other query or projection."""

from tasktrail.adapters.server.reading.projector_thread import ProjectorThread
from tasktrail.adapters.server.shares import Turns
from tasktrail.projections.engine.generations import Generations
from tasktrail.projections.search import index


class Searcher:
    def __init__(self, generations: Generations, embedder: index.Embedder) -> None:
        from tasktrail.adapters.server.reading.finding import Finder  # It needs an extra.

        self.kind = index.search_with(embedder)
        self.find = Finder(self.kind).find
        self.projector_thread = ProjectorThread(generations, [self.kind])
        self.threads = Turns("tasktrail-search", 3, each=2)
