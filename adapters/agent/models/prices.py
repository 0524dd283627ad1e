"""What tokens cost, by the price list of genai-prices."""

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage


def cost(model: Model, usage: RequestUsage) -> float | None:
    """In US dollars, or None if the model's price is not known."""
    if usage.cost is not None:
        return float(usage.cost)  # The provider has said what it charged.
    response = ModelResponse(
        [],
        usage=usage,
        model_name=model.model_name,
        provider_name=model.system,
        provider_url=model.base_url,
    )
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None


def highest_cost(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    """Writing the input to a prompt cache can cost more than reading it plainly."""
    costs = [
        cost(
            model,
            RequestUsage(
                input_tokens=input_tokens, output_tokens=output_tokens, cache_write_tokens=written
            ),
        )
        for written in (0, input_tokens)
    ]
    return max((one for one in costs if one is not None), default=None)
