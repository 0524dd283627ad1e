"""What a server has done since it became the writer, for metrics and service discovery."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    requests: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    fed: int = 0
