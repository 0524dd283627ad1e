"""The models that a worker was given, and what it has learned about each."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import httpx2
from cachetools import LRUCache
from pydantic_ai.models import Model as PydanticModel
from pydantic_ai.models.fallback import FallbackModel

from tasktrail.adapters.agent.models import providers, wiretap
from tasktrail.adapters.agent.models.providers import ModelMaker
from tasktrail.adapters.agent.models.questions import Quirk
from tasktrail.adapters.client.exceptions import Unrecoverable
from tasktrail.adapters.worker.model import Location, Model, Models, locate, split_name
from tasktrail.domain.wire.errors import TasktrailError

_TIMEOUT = httpx2.Timeout(600, connect=10)
_CONNECTIONS = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
_PICKED_MODELS = 256


@dataclass
class Endpoint:
    """One model at one provider."""

    provider: str
    name: str
    make: ModelMaker
    location: Location | None = None
    """None for a Pydantic AI model that the user has made."""
    http: httpx2.AsyncClient | None = None
    quirks: set[Quirk] = field(default_factory=set)
    stated_window: int | None = None
    """The window that the server has named, which can be smaller than the model's own."""
    _models: dict[frozenset[Quirk], PydanticModel] = field(default_factory=dict)

    def model(self, quirks: Collection[Quirk] = ()) -> PydanticModel:
        known = frozenset({*self.quirks, *quirks})
        if known not in self._models:
            self._models[known] = self.make(self.name, known)
        return self._models[known]

    async def window(self) -> int | None:
        if self.provider == "ollama" and self.stated_window is None:
            with suppress(httpx2.HTTPError, ValueError, LookupError, TypeError):
                self.stated_window = await self._window_of_ollama()
        return self.stated_window or self.model().context_window

    async def _window_of_ollama(self) -> int | None:
        """Ollama cuts a long request in silence, so ask it. Only a loaded model has a window."""
        if not (self.location and self.http):
            return None
        root = self.location.url.removesuffix("/v1")
        headers = {"Authorization": f"Bearer {self.location.key}"} if self.location.key else {}
        await self.http.post(f"{root}/api/generate", json={"model": self.name}, headers=headers)
        loaded = (await self.http.get(f"{root}/api/ps", headers=headers)).json()["models"]
        names = (self.name, f"{self.name}:latest")
        return next((int(one["context_length"]) for one in loaded if one["name"] in names), None)


class Endpoints:
    def __init__(self, given: list[Endpoint]) -> None:
        self._given = given
        self._picked: LRUCache[str, Endpoint] = LRUCache(_PICKED_MODELS)

    def choose(self, wanted: str | None) -> list[Endpoint]:
        """The models to try in turn. A tree may name any model, but only of a given provider."""
        if wanted is None:
            return self._given
        provider, name = split_name(wanted)
        if not name.strip():
            raise Unrecoverable(f"the setting model is {wanted!r}, which names no model")
        allowed = [one for one in self._given if provider in (None, one.provider)]
        if not allowed:
            known = ", ".join(dict.fromkeys(one.provider for one in self._given))
            message = f"the model {wanted!r} is of {provider}, and this worker has only: {known}"
            raise Unrecoverable(message)
        if same := [one for one in allowed if one.name == name]:
            return same
        if wanted not in self._picked:
            first = allowed[0]
            picked = Endpoint(first.provider, name, first.make, first.location, first.http)
            picked.model()  # A model that cannot be made is refused here, and is not kept.
            self._picked[wanted] = picked
        return [self._picked[wanted]]


@asynccontextmanager
async def connect(models: Models) -> AsyncIterator[Endpoints]:
    async with AsyncExitStack() as stack:
        endpoints = []
        for model in _flattened(models):
            if isinstance(model, Model):
                location = locate(model)
                http = httpx2.AsyncClient(timeout=_TIMEOUT, limits=_CONNECTIONS)
                make = providers.maker(location, await stack.enter_async_context(http))
                endpoints.append(Endpoint(location.provider, location.name, make, location, http))
            else:
                await stack.enter_async_context(model)
                endpoints.append(Endpoint(model.system, model.model_name, partial(_like, model)))
            wiretap.attach(endpoints[-1].model())
        if not endpoints:
            raise TasktrailError("invalid", "the list of models is empty", "model")
        yield Endpoints(endpoints)


def _flattened(models: Models) -> list[Model | PydanticModel]:
    """A `FallbackModel` is taken apart too, so that each of its models is recorded and priced."""
    if isinstance(models, FallbackModel):
        return _flattened(models.models)
    if isinstance(models, Model | PydanticModel):
        return [models]
    if isinstance(models, Sequence) and not isinstance(models, str):
        return [one for inner in models for one in _flattened(inner)]
    message = f"a model is a Model(name) or a Pydantic AI model, not a {type(models).__name__}"
    raise TasktrailError("invalid", message, "model")


def _like(given: PydanticModel, name: str, quirks: Collection[Quirk]) -> PydanticModel:
    if name == given.model_name:
        return given
    kind: Callable[..., PydanticModel] = type(given)
    try:
        return kind(name, provider=given.provider, settings=given.settings)
    except (TypeError, AttributeError):
        message = f"this worker's model is {given.model_name!r}, and cannot be swapped for {name!r}"
        raise Unrecoverable(message) from None
