"""Which language model a worker uses. These settings are never logged, and no tree can set them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Union
from urllib.parse import urlsplit

from tasktrail.adapters.worker import masking
from tasktrail.domain.wire.errors import TasktrailError

if TYPE_CHECKING:
    from pydantic_ai.models import Model as PydanticModel

OPENAI_URL = "https://api.openai.com/v1"
COMPATIBLE = "compatible"
_OLLAMA_PORT = 11434
_PROVIDERS = {
    "openai": (OPENAI_URL, ["OPENAI_API_KEY"]),
    "anthropic": ("https://api.anthropic.com", ["ANTHROPIC_API_KEY"]),
    "google": ("https://generativelanguage.googleapis.com", ["GOOGLE_API_KEY", "GEMINI_API_KEY"]),
    "openrouter": ("https://openrouter.ai/api/v1", ["OPENROUTER_API_KEY"]),
    "deepseek": ("https://api.deepseek.com", ["DEEPSEEK_API_KEY"]),
    "ollama": (f"http://localhost:{_OLLAMA_PORT}/v1", []),
}
"""Each provider's own URL, and the variables that usually hold its key."""


@dataclass(frozen=True)
class Model:
    """A language model. A local server needs no `api_key`.

    A name such as `anthropic:NAME` chooses that provider's API, and by default its URL. Otherwise
    `base_url` decides, and an unknown one is taken to have OpenAI's chat completions.
    """

    name: str
    base_url: str = field(default=OPENAI_URL, repr=False)
    api_key: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.base_url.startswith(("http://", "https://")):
            message = "a model's base URL (TASKTRAIL_MODEL_URL) must begin with http:// or https://"
            raise TasktrailError("invalid", message, "base_url")
        if not masking.has_readable_host(self.base_url):
            message = (
                "a model's base URL (TASKTRAIL_MODEL_URL) has no valid host and port; "
                "percent-encode a password"
            )
            raise TasktrailError("invalid", message, "base_url")
        if self.api_key and not masking.fits_a_header(self.api_key):
            message = (
                "a model's key (TASKTRAIL_MODEL_KEY) must be printable ASCII, "
                "with no space or line break around it"
            )
            raise TasktrailError("invalid", message, "api_key")


_OneModel: TypeAlias = Union[Model, "PydanticModel"]
Models: TypeAlias = _OneModel | Sequence[_OneModel]
"""A model, or a list in which each is the fallback for those before it."""


class Location(NamedTuple):
    """Where a model is, with all defaults filled in."""

    provider: str
    name: str
    url: str
    key: str | None


def split_name(name: str) -> tuple[str | None, str]:
    """Take a provider's prefix off a name. Any other colon is part of it, as in `llama:8b`."""
    prefix, _, rest = name.partition(":")
    return (prefix, rest) if rest and prefix in (*_PROVIDERS, COMPATIBLE) else (None, name)


def locate(model: Model) -> Location:
    provider, name = split_name(model.name)
    url = model.base_url.rstrip("/")
    if provider in _PROVIDERS and url == OPENAI_URL:
        url = _PROVIDERS[provider][0]
    host = next((known for known, (own, _) in _PROVIDERS.items() if own == url), None)
    # A provider's usual variable is used only with its own URL, so that no other server gets it.
    usual = map(_setting, _PROVIDERS[host][1] if host else ())
    key = model.api_key or next(filter(None, usual), None)
    guess = "ollama" if urlsplit(url).port == _OLLAMA_PORT else COMPATIBLE
    return Location(provider or host or guess, name, url, Model(name, url, key).api_key)


def _setting(variable: str) -> str | None:
    return os.environ.get(variable, "").strip() or None


def from_environment(name: str | None = None) -> Model | None:
    name, url = name or _setting("TASKTRAIL_MODEL"), _setting("TASKTRAIL_MODEL_URL") or OPENAI_URL
    return Model(name, url, _setting("TASKTRAIL_MODEL_KEY")) if name else None
