"""All that can be proved of an app, and the gate that keeps out a policy that breaks a promise."""

from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from remit.apps.app import App
from remit.apps.prove import wording
from remit.apps.prove.changes import Loosening, loosenings
from remit.apps.prove.exposure import Exposure, exposures
from remit.apps.prove.mistakes import Mistake, mistakes
from remit.apps.prove.promises import Proof, proofs
from remit.apps.prove.prover import Prover
from remit.policy.cedar.policy import Policy
from remit.policy.contracts.manifest import Manifest
from remit.policy.control.plan import validated
from remit.policy.control.state import Control
from remit.schemas.control import Applied
from remit.schemas.errors import RemitError
from remit.schemas.formats import FORMAT
from remit.text.display import printable


class PromiseNotKept(RemitError):
    """A promise is broken, or could not be proved."""

    def __init__(self, unkept: list[Proof]) -> None:
        self.proofs = unkept
        lines = ["This policy does not keep the app's promises:"]
        for it in unkept:
            lines += [f"  {it.finding}: {it.promise}", f"    {wording.proof_of(it)}"]
        super().__init__("\n".join([*map(printable, lines), "Change the policy, or the promise."]))


@dataclass(frozen=True)
class Report:
    exposure: list[Exposure]
    promises: list[Proof]
    mistakes: list[Mistake]

    def require_kept(self) -> None:
        """Raise unless every promise is proved."""
        _require_proved(self.promises)


@dataclass(frozen=True)
class Comparison:
    """Of a new app or policy. `loosenings` is None if there is none in force to compare with."""

    loosenings: list[Loosening] | None
    promises: list[Proof]
    mistakes: list[Mistake]

    @property
    def is_kept(self) -> bool:
        return all(it.finding == "proved" for it in self.promises)


def prove(app: App) -> Report:
    """What the app's agents can do alone, whether it keeps its promises, and likely mistakes."""
    applied = app.manifest()
    return report_of(Prover(applied, Manifest.of(applied), validated(applied)))


def report_of(prover: Prover) -> Report:
    return Report(exposures(prover), proofs(prover), mistakes(prover))


def report_in_force(control: Control) -> Report:
    return _report_once(control.applied, control.manifest, control.policy)


@lru_cache(maxsize=1)
def _report_once(applied: Applied, manifest: Manifest, policy: Policy) -> Report:
    return report_of(Prover(applied, manifest, policy))


def compared(control: Control | None, applied: Applied) -> Comparison:
    manifest, control = Manifest.of(applied), control or Control(format=FORMAT)
    new = Prover(applied, manifest, control.compiled(applied.policy, manifest))
    looser = loosenings(Prover.of(control), new) if control.applied else None
    return Comparison(looser, proofs(new), mistakes(new))


def require_promises_kept(before: Control, after: Control) -> None:
    """Of each policy that is new, or whose app is. So a candidate can always be dropped."""
    assert after.applied
    app = replace(after.applied, policy="")
    is_same_app = before.applied and replace(before.applied, policy="") == app
    proved = {policy.version for policy in before.policies if is_same_app}
    for policy in (it for it in after.policies if it.version not in proved):
        is_candidate = policy is not after.policy and not is_same_app
        try:
            _require_proved(proofs(Prover.of(after, policy)))
        except PromiseNotKept as error:
            if is_candidate:
                error.args = (f"{error}\nIt is the staged one. First: remit rollout back",)
            raise


def _require_proved(found: list[Proof]) -> None:
    if unkept := [it for it in found if it.finding != "proved"]:
        raise PromiseNotKept(unkept)
