"""Making the Pydantic AI model for each provider. A provider's SDK is imported only for it."""

from collections.abc import Callable, Collection

import httpx2
from pydantic_ai.models import Model

from tasktrail.adapters.agent.models.questions import Quirk
from tasktrail.adapters.worker.model import COMPATIBLE, Location

ModelMaker = Callable[[str, Collection[Quirk]], Model]
"""Makes a model of one provider from its name, and from what is known of its rules."""


def maker(location: Location, http: httpx2.AsyncClient) -> ModelMaker:
    # Without some key, an SDK would take one from the environment, whatever the URL.
    key = location.key or "none"
    match location.provider:
        case "anthropic":
            return _anthropic(location.url, key, http)
        case "google":
            return _google(location.url, key, http)
    return _like_openai(location.provider, location.url, key, http)


def _anthropic(url: str, key: str, http: httpx2.AsyncClient) -> ModelMaker:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(api_key=key, base_url=url.removesuffix("/v1"), http_client=http)
    return lambda name, _: AnthropicModel(name, provider=provider)


def _google(url: str, key: str, http: httpx2.AsyncClient) -> ModelMaker:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(api_key=key, base_url=url.removesuffix("/v1beta"), http_client=http)
    return lambda name, _: GoogleModel(name, provider=provider)


def _like_openai(kind: str, url: str, key: str, http: httpx2.AsyncClient) -> ModelMaker:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers import Provider
    from pydantic_ai.providers.deepseek import DeepSeekProvider
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    from tasktrail.adapters.agent.models.compatible import CompatibleModel

    client = AsyncOpenAI(base_url=url, api_key=key, http_client=http, max_retries=0)
    providers: dict[str, Callable[[], Provider[AsyncOpenAI]]] = {
        "openai": lambda: OpenAIProvider(openai_client=client),
        "openrouter": lambda: OpenRouterProvider(openai_client=client),
        "deepseek": lambda: DeepSeekProvider(openai_client=client),
        "ollama": lambda: OllamaProvider(openai_client=client),
        COMPATIBLE: lambda: OpenAICompatibleProvider(COMPATIBLE, openai_client=client),
    }
    provider = providers[kind]()

    def make(name: str, quirks: Collection[Quirk]) -> Model:
        if kind == "openai" or "responses" in quirks:
            # By default, this API keeps each conversation at the provider.
            unstored = OpenAIResponsesModelSettings(openai_store=False)
            reasons = OpenAIModelProfile(openai_supports_encrypted_reasoning_content=True)
            known = None if kind == "openai" else reasons
            return OpenAIResponsesModel(name, provider=provider, settings=unstored, profile=known)
        if kind == "openrouter":
            return OpenRouterModel(name, provider=provider)
        # Any model may be behind the name, so ask only in ways that all of them take.
        profile = OpenAIModelProfile(
            openai_chat_supports_multiple_system_messages=False,
            openai_chat_supports_max_completion_tokens="completion_tokens" in quirks,
            openai_chat_streaming_requires_finish_reason=True,
            openai_chat_supports_web_search=True,
            default_framing_announcement="never",
            supports_audio_input=True,
        )
        if kind == "ollama":
            profile["supports_forced_tool_choice"] = False
        return CompatibleModel(name, provider=provider, profile=profile)

    return make
