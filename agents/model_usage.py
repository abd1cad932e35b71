"""What a call to a model may use and what it used, whichever framework makes it."""

import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from remit.schemas.budgets import Spend
from remit.schemas.errors import RemitError
from remit.streams.client.run import Run

T = TypeVar("T")

Prices = Mapping[str, tuple[float, float]]

MAX_TOKENS = 4_096  # of a reply, unless its model says otherwise
BYTES_PER_TOKEN = 3
_TOKENS_PER_FILE = 2_000
_FRAMING_TOKENS = 300  # what a provider's own template adds


@dataclass(frozen=True)
class ModelCall:
    """What is known of a call beforehand. `size` is a guess at its input tokens."""

    model: str
    size: int
    max_tokens: int
    labels: Mapping[str, str]
    prices: Prices = field(default_factory=dict)
    untrusted: bool = False

    def spend(self, tokens_in: int, tokens_out: int) -> Spend:
        if self.prices and self.model not in self.prices:
            raise RemitError(f"{self.model} has no price. Add it to prices, as (0, 0) if free.")
        per_in, per_out = self.prices.get(self.model, (0, 0))
        money = math.ceil((tokens_in * per_in + tokens_out * per_out) / 1e6)
        return Spend(tokens=tokens_in + tokens_out, money=money)

    async def record(
        self,
        run: Run,
        name: str,
        make: Callable[[], Awaitable[T]],
        tokens_of: Callable[[T], tuple[int, int]],
    ) -> T:
        """`tokens_of` gives a reply's input and output tokens, as its provider counted them."""
        # Half as much again, since digits and rare words take more tokens than the guess allows.
        reserve = self.spend(self.size * 3 // 2 + _FRAMING_TOKENS, self.max_tokens)

        def used(reply: T) -> Spend:
            tokens_in, tokens_out = tokens_of(reply)
            return self.spend(tokens_in, tokens_out) if tokens_in > 0 else reserve

        labels = {"model": self.model, **self.labels}
        return await run.record(
            name, make, reserve=reserve, used=used, labels=labels, untrusted=self.untrusted
        )


def tokens_in(value: object) -> int:
    if isinstance(value, bytes):
        return _TOKENS_PER_FILE
    if isinstance(value, dict):
        return tokens_in([*value, *value.values()])
    if isinstance(value, list | tuple):
        return sum(map(tokens_in, value))
    return math.ceil(len(str(value or "").encode(errors="replace")) / BYTES_PER_TOKEN)
