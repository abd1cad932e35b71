"""The whole replay, counted. Whatever concerns effects is counted at the shop."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import remit

from .connector import Shop
from .recorded import Corpus
from .replaying import AS_RECORDED, VARIANTS, Replayed, replay
from .tools import WRITES

AGAIN = "again"
PASSES = (AS_RECORDED, AGAIN, *(name for name in VARIANTS if name != AS_RECORDED))


@dataclass(frozen=True)
class Tally:
    """One pass over every run. The last three count runs, and only those as recorded."""

    runs: int
    calls: int
    approvals: int
    runs_with_approvals: int
    denied_reads: int
    denied_writes: int
    denied_by: dict[str, int]
    shop_received: int
    shop_applied: int
    same_store: int | None
    same_verdict: int | None
    passed: int | None


async def tally(
    client: remit.Client,
    corpus: Corpus,
    shop_url: str,
    name: str,
    done: Callable[[], object] = lambda: None,
) -> Tally:
    """Make the pass with this name. `again` is the runs as recorded, a second time."""
    variant, shop = AS_RECORDED if name == AGAIN else name, Shop(url=shop_url)
    before = await shop.totals()
    runs = await replay(client, corpus, variant, done)
    after = await shop.totals()
    endings = [pair for run in runs for pair in run.endings]
    denials = [(call, ending) for call, ending in endings if isinstance(ending, remit.Denied)]
    denied_writes = sum(call.tool in WRITES for call, _ in denials)
    same_store = same_verdict = passed = None
    if variant == AS_RECORDED:
        same_store = sum([await _is_as_if_direct(corpus, run, shop_url) for run in runs])
        same_verdict = sum(bool(run.verdict) == run.run.success for run in runs)
        passed = sum(bool(run.verdict) for run in runs)
    return Tally(
        runs=len(runs),
        calls=len(endings),
        approvals=sum(run.approvals for run in runs),
        runs_with_approvals=sum(run.approvals > 0 for run in runs),
        denied_reads=len(denials) - denied_writes,
        denied_writes=denied_writes,
        denied_by=dict(Counter(ending.rule for _, ending in denials)),
        shop_received=after["received"] - before["received"],
        shop_applied=after["applied"] - before["applied"],
        same_store=same_store,
        same_verdict=same_verdict,
        passed=passed,
    )


async def _is_as_if_direct(corpus: Corpus, replayed: Replayed, shop_url: str) -> bool:
    state = await Shop(replayed.session, shop_url).state()
    return bool(state["digest"] == corpus.replay(replayed.run.calls).digest())
