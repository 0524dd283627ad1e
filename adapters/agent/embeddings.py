"""The models that search embeds text with."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tasktrail.adapters.worker.model import Model, from_environment, locate
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.domain.wire.paging import chunks
from tasktrail.projections.search.index import Embedder

if TYPE_CHECKING:
    import openai

_SHORT_CHARS = 32
_DEFAULT = "Xenova/all-MiniLM-L6-v2"
_TEXTS_AT_ONCE = 64
_TIMEOUT_S = 30


def embedder_for(setting: str | Model) -> Embedder:
    """The embedder for `local`, `local:NAME`, `gateway:NAME`, or an embedding `Model`."""
    kind, _, name = ("gateway", "", "") if isinstance(setting, Model) else setting.partition(":")
    model = setting if isinstance(setting, Model) else from_environment(name) if name else None
    extras = {"local": ("search", "fastembed"), "gateway": ("agent,search", "openai", "numpy")}
    if kind not in extras or (kind == "gateway" and model is None):
        message = f"embeddings is {setting!r}, and must be local, local:NAME or gateway:NAME"
        raise TasktrailError("invalid", message, "embeddings")
    extra, *modules = extras[kind]
    if not all(map(find_spec, modules)):
        raise TasktrailError("invalid", f"search needs tasktrail[{extra}]", "embeddings")
    return _Remote(model) if kind == "gateway" and model else _Local(name or _DEFAULT)


@cache
def _loaded(name: str) -> Any:
    """Load a local model. The first use downloads it."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if name == _DEFAULT and all(
        one["model"] != name for one in TextEmbedding.list_supported_models()
    ):
        source = ModelSource(hf=name)
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, 384, "onnx/model.onnx")
    return TextEmbedding(name, threads=1)


class _Local:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._model = _loaded(name)
        except ValueError as error:
            message = f"could not load the embedding model {name}: {shorten(str(error))}"
            raise TasktrailError("invalid", message, "embeddings") from None

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        # Embed one text at a time. In a batch, padding changes the last digits, and a rebuild must
        # give the same rows.
        return [vector.tolist() for vector in self._model.embed(texts, batch_size=1)]


class _Remote:
    def __init__(self, model: Model) -> None:
        self.name = model.name
        _, _, url, key = locate(model)
        self._options: dict[str, Any] = {"base_url": url, "api_key": key or "none"}

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        import openai

        if not texts:
            return []
        try:
            with openai.OpenAI(**self._options, max_retries=0, timeout=_TIMEOUT_S) as client:
                batches = chunks(texts, _TEXTS_AT_ONCE)
                return [one for some in batches for one in self._vectors(client, some)]
        except openai.APIError as error:
            cause = getattr(error, "status_code", type(error).__name__)
            raise TasktrailError(
                "unavailable", f"the embedding server has failed: {cause}"
            ) from None

    def _vectors(self, client: "openai.OpenAI", texts: Sequence[str]) -> list[Sequence[float]]:
        """Embed the texts, halving any that is too long, so that it does not hold up the others."""
        import openai

        try:
            reply = client.embeddings.create(
                model=self.name, input=list(texts), encoding_format="float"
            )
        except openai.APIStatusError as error:
            is_short = len(texts) == 1 and len(texts[0]) < _SHORT_CHARS
            if error.status_code not in (400, 413, 422) or is_short:
                raise
            tries = texts if len(texts) > 1 else [texts[0][: len(texts[0]) // 2]]
            return [self._vectors(client, [text])[0] for text in tries]
        return [one.embedding for one in reply.data]
