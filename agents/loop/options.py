"""How a loop is set up."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic_ai.models import Model

from remit.agents.loop.documents import Documents
from remit.agents.loop.memory import Memory
from remit.agents.loop.prompts import PROMPTS, Kind
from remit.agents.model_usage import Prices
from remit.schemas.errors import RemitError

_LEAST = {"window_tokens": 500, "max_tokens": 1, "max_turns": 1}


@dataclass
class LoopOptions:
    model: Model | str
    _: KW_ONLY
    small: Model | str | None = None
    small_for: Collection[Kind] = ("compact", "answer")
    instructions: str = ""
    documents: Documents | None = None
    memory: Memory | None = None
    state: Callable[[Any, Any], object] | None = None
    prices: Prices = field(default_factory=dict)
    window_tokens: int = 16_000
    max_tokens: int = 2_048
    max_turns: int = 20

    def __post_init__(self) -> None:
        if unknown := sorted(set(self.small_for) - PROMPTS.keys()):
            raise RemitError(f"{unknown[0]!r} is no kind of step. They are: {', '.join(PROMPTS)}.")
        for name, least in _LEAST.items():
            if not isinstance(value := getattr(self, name), int) or value < least:
                raise RemitError(f"{name} must be a whole number, {least} or more.")

    @property
    def sources(self) -> list[Documents | Memory]:
        return [each for each in (self.documents, self.memory) if each]

    def model_for(self, kind: Kind) -> Model | str:
        return self.small if self.small and kind in self.small_for else self.model
