"""How a loop is set up."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

from pydantic_ai.models import Model

from remit.agents.loop.documents import Documents
from remit.agents.loop.memory import Memory
from remit.agents.loop.prompts import PROMPTS, Kind
from remit.agents.loop.session_views import SessionView
from remit.agents.model_usage import Prices
from remit.schemas.errors import RemitError
from remit.schemas.rollout import DEFAULT_VARIANT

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
    views: Sequence[SessionView] = ()
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    state: Callable[[Any, Any], object] | None = None
    undo_on_failure: bool = False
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
        if not all(isinstance(view, SessionView) for view in self.views):
            raise RemitError("Give each of the loop's views as SessionView(view).")
        if not all(hasattr(source, "read") for source in self.sources):
            raise RemitError("Give the loop documents=Documents(folder), and memory=Memory().")
        if not all(isinstance(changes, Mapping) for changes in self.variants.values()):
            raise RemitError('Give each variant as the options that it changes: {"model": ...}.')
        if DEFAULT_VARIANT in self.variants:
            raise RemitError(f"{DEFAULT_VARIANT} is the loop's own options. Rename the variant.")
        for name in self.variants:
            self.as_variant(name)

    def as_variant(self, name: str) -> "LoopOptions":
        """These options, with those that the variant changes."""
        if name == DEFAULT_VARIANT:
            return self
        if name not in self.variants:
            raise RemitError(
                f"This run is to use the variant {name}, which the loop does not have. "
                "Add it to `variants`, or take it out of use with: remit rollout back --agent NAME"
            )
        options = {it.name for it in fields(LoopOptions)} - {"variants"}
        if unknown := sorted(self.variants[name].keys() - options):
            raise RemitError(f"The variant {name} sets {unknown[0]}, which is no option of a loop.")
        return replace(self, **self.variants[name], variants={})

    @property
    def sources(self) -> list[Documents | Memory]:
        return [each for each in (self.documents, self.memory) if each]

    def model_for(self, kind: Kind) -> Model | str:
        return self.small if self.small and kind in self.small_for else self.model
