"""Rules that some providers have at their compatible URL. Each refuses as such a provider does."""

import json

from tests.support.providers.server import Raw, refusal


def tools_only_on_responses(path, request):
    """OpenAI's reasoning models."""
    return (
        path.endswith("completions")
        and "tools" in request
        and refusal(
            "Function tools with reasoning_effort are not supported for this model in "
            "/v1/chat/completions. To use function tools, use /v1/responses.",
            param="reasoning_effort",
        )
    )


def only_max_completion_tokens(path, request):
    """OpenAI's reasoning models."""
    message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    return "max_tokens" in request and refusal(message)


def _first_calls(request):
    return [(one, one["tool_calls"][0]) for one in request["messages"] if "tool_calls" in one]


def signed_calls(path, request):
    """Gemini, which also wraps its errors in a list."""
    error = {"code": 400, "message": "Function call is missing a thought_signature."}
    is_unsigned = any("extra_content" not in call for _, call in _first_calls(request))
    return is_unsigned and Raw(400, [{"error": error | {"status": "INVALID_ARGUMENT"}}])


def reasoned_calls(path, request):
    """DeepSeek."""
    message = "The `reasoning_content` in the thinking mode must be passed back to the API."
    return any("reasoning_content" not in one for one, _ in _first_calls(request)) and refusal(
        message
    )


def system_only_first(path, request):
    """Qwen's chat template."""
    is_late = any(one["role"] in ("system", "developer") for one in request["messages"][1:])
    return is_late and refusal("System message must be at the beginning.")


def no_forced_tool(path, request):
    """Models that think, such as DeepSeek's and Claude."""
    choice = request.get("tool_choice", "auto")
    is_forced = choice not in ("auto", "none", {"type": "auto"})
    return is_forced and refusal("Thinking mode does not support this tool_choice")


def no_response_format(path, request):
    """DeepSeek."""
    return "response_format" in request and refusal("This response_format type is unavailable now")


def no_images(path, request):
    """llama.cpp, with a model that only reads text."""
    has_image = "image_url" in json.dumps(request)
    return has_image and refusal("image input is not supported", 500, type="server_error")


def arrays_have_items(path, request):
    """OpenAI and Gemini."""

    def lacks_items(value):
        inner = value.values() if isinstance(value, dict) else value if type(value) is list else ()
        is_bare = isinstance(value, dict) and "prefixItems" in value and "items" not in value
        return is_bare or any(map(lacks_items, inner))

    return lacks_items(request) and refusal("Invalid schema: array schema missing items")


def tokens_in(request):
    return len(json.dumps([request["messages"], request.get("tools")], ensure_ascii=False)) // 4


def window_of(tokens, count=tokens_in, *, is_stated=True):
    """llama.cpp, or with `is_stated=False` OpenAI, whose refusal has no figures."""

    def rule(path, request):
        if (used := count(request)) <= tokens:
            return None
        if not is_stated:
            message = "Your input exceeds the context window of this model."
            return refusal(message, code="context_length_exceeded")
        message = f"request ({used} tokens) exceeds the available context size ({tokens} tokens)"
        return refusal(message, type="exceed_context_size_error", code=400)

    return rule
