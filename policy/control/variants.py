"""Which variant of an agent, such as a new prompt or model, each session gets."""

from dataclasses import dataclass, replace

from remit.policy.control.rollout import is_drawn
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.rollout import (
    DEFAULT_VARIANT,
    ROLLOUT_LABEL,
    VARIANT_LABEL,
    VariantPromoted,
    VariantRolledBack,
    VariantStaged,
)


@dataclass(frozen=True, slots=True)
class Variants:
    """One agent's. Remit knows only their names: the agent's code says what each one means."""

    in_force: str = DEFAULT_VARIANT
    staged: str | None = None
    percent: int = 0
    replaced: str | None = None  # the one before a promotion, for a rollback

    def labels_for(self, agent: str, session: str) -> dict[str, str]:
        """Both sides carry the rollout's name, so that drift compares runs of the same period."""
        if self.staged is None:
            return {VARIANT_LABEL: self.in_force}
        is_chosen = is_drawn(f"{agent} {self.staged}", session, self.percent)
        variant = self.staged if is_chosen else self.in_force
        return {VARIANT_LABEL: variant, ROLLOUT_LABEL: self.staged}

    def after(self, change: VariantStaged | VariantPromoted | VariantRolledBack) -> "Variants":
        match change:
            case VariantStaged(variant=variant):
                require(variant != self.in_force, Refusal.NO_ROLLOUT, "it is already in force")
                return replace(self, staged=variant, percent=change.percent)
            case VariantPromoted(variant=variant) if variant == self.staged:
                return Variants(variant, replaced=self.in_force)
            case VariantRolledBack() if self.staged:
                return replace(self, staged=None, percent=0)
            case VariantRolledBack() if self.replaced:
                return Variants(self.replaced)
        raise RefusalError(Refusal.NO_ROLLOUT, "there is no such candidate; see: remit rollout")
