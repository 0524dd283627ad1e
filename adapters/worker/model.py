"""Which language model a worker uses. These settings are never logged, and no tree can set them."""

import os
from dataclasses import dataclass, field

from tasktrail.adapters.worker import masking
from tasktrail.domain.wire.errors import TasktrailError

OPENAI_URL = "https://api.openai.com/v1"


@dataclass(frozen=True)
class Model:
    """A model behind an OpenAI-compatible API. A local server needs no `api_key`."""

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


def from_environment(name: str | None = None) -> Model | None:
    def setting(variable: str) -> str | None:
        return os.environ.get(variable, "").strip() or None

    name, url = name or setting("TASKTRAIL_MODEL"), setting("TASKTRAIL_MODEL_URL") or OPENAI_URL
    # OPENAI_API_KEY is used only with OpenAI's own URL, so that no other server gets it.
    usual = setting("OPENAI_API_KEY") if url.rstrip("/") == OPENAI_URL else None
    return Model(name, url, setting("TASKTRAIL_MODEL_KEY") or usual) if name else None
