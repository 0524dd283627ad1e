"""The prices that an admin has set. There is one stream for each model that has had one."""

from dataclasses import dataclass

from pydantic import BaseModel

from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Body, Event
from tasktrail.domain.wire.messages import Result

_MILLION = 1_000_000


def stream(model: str) -> str:
    return f"price/{derived_id('price', model)}"


class Rates(BaseModel):
    """Billionths of a dollar for a million tokens of each kind."""

    input: int
    output: int
    cached: int
    cache_write: int

    def cost(
        self, input_tokens: int, output_tokens: int, cached_tokens: int, cache_write_tokens: int
    ) -> int:
        """Cached and cache-write tokens are part of the input."""
        cached = min(cached_tokens, input_tokens)
        written = min(cache_write_tokens, input_tokens - cached)
        plain = input_tokens - cached - written
        of_input = plain * self.input + cached * self.cached + written * self.cache_write
        return _per_million(of_input + output_tokens * self.output)

    def highest_cost(self, input_tokens: int, output_tokens: int) -> int:
        """What a call costs at most, whatever the provider does with its cache."""
        dearest = max(self.input, self.cached, self.cache_write)
        return _per_million(input_tokens * dearest + output_tokens * self.output)


def _per_million(amount: int) -> int:
    """This rounds up, so that no number of tiny calls is free."""
    return -(-amount // _MILLION)


class PriceSet(Body, event="price.set"):
    model: str
    rates: Rates


class PriceRemoved(Body, event="price.removed"):
    model: str


@dataclass(slots=True)
class Price:
    version: int = 0
    model: str = ""
    rates: Rates | None = None

    @property
    def live(self) -> bool:
        return self.rates is not None

    def apply(self, event: Event) -> None:
        body = event.body
        assert isinstance(body, PriceSet | PriceRemoved)
        self.version, self.model = event.version, body.model
        self.rates = body.rates if isinstance(body, PriceSet) else None


class PriceInfo(Result):
    """A model's price, in US dollars for a million tokens of each kind."""

    model: str
    input: float
    output: float
    cached: float
    cache_write: float
