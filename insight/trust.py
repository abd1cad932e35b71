"""What the history says, for the command line and the console. Nothing here authorises anything.

Every method blocks, so call it from a thread; any number of threads may share one `Trust`.
Bad input raises `RemitError`, with a message that is fit to show.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from remit.insight.drift import CohortDrift, compare_cohorts
from remit.insight.drift.cohorts import MAX_RUNS
from remit.insight.history import listing
from remit.insight.history.feeds import Feed, KafkaFeed
from remit.insight.history.following import History
from remit.insight.history.listing import DAY_MS, AgentPeriod, Cohort, Listed
from remit.insight.history.store import Store
from remit.insight.precedents import Prediction, predict
from remit.insight.precedents.calls import Precedents, precedents_of
from remit.insight.precedents.forecasts import forecast_of
from remit.insight.precedents.success_estimate import fit_of
from remit.insight.runs import Run, Step
from remit.insight.shadows import Shadows, shadows_in
from remit.insight.suggest.advice import Advice, advise
from remit.insight.whatif import WhatIf, what_if
from remit.policy.cedar.policy import Policy
from remit.policy.contracts.manifest import Manifest
from remit.policy.control.state import Control
from remit.schemas.errors import RemitError
from remit.schemas.forecasts import CallForecast
from remit.schemas.rollout import IMPORT
from remit.storage.vault import Vault
from remit.streams.settings import Settings

__all__ = ["Cohort", "Trust"]

FOLDER = "insight"  # in REMIT_HOME
WHATIF_SESSIONS = 2_000
_ANSWERED = "verdict IN ('approved', 'rejected', 'edited')"
_OBJECTED = (
    "(verdict IN ('rejected', 'edited') "
    "OR json_extract(CAST(clear AS TEXT), '$.aftermath') IS NOT NULL)"
)
_CALLS_COMPARED = 200
_CALLS_MINED = 20_000
_EVERY_RUN = Cohort()


class Trust:
    """A question first reads the log's news, unless that was done in the last `fresh_s` seconds.

    With None it never does: call `catch_up` in the background, and no question waits for Kafka.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        fresh_s: float | None = 5,
        feed: Feed | None = None,
        folder: Path | None = None,
    ) -> None:
        keyring = settings.keyring() if settings.root_secret else None
        folder, feed = folder or settings.home / FOLDER, feed or KafkaFeed(settings)
        vault = Vault(settings.vault().blobs)  # it keeps no key, so an erasure shows at once
        self.history = History(folder, feed, vault, keyring)
        self._fresh_s, self._read_s = fresh_s, float("-inf")

    def catch_up(self, within_s: float | None = None) -> bool:
        """False if it ran out of time. The next call goes on from there."""
        is_whole = self.history.catch_up(within_s)
        self._read_s = time.monotonic()
        return is_whole

    def control(self) -> Control:
        """The rules in force. `.policy.source` is the policy's text."""
        with self.store() as store:
            return self.history.controls(store)[-1]

    def precedents(self, key: str) -> Precedents:
        """How humans answered calls like the operation with this whole key, and how those ended."""
        with self.store() as store:
            for call in store.rulings("WHERE key = ?", [key]):
                newest = f"WHERE tool = ? AND {_ANSWERED} ORDER BY time_ms DESC LIMIT ?"
                return precedents_of(call, store.rulings(newest, [call.tool, _CALLS_COMPARED]))
        return Precedents("No precedents: the history does not hold this call yet.")

    def predict(self, name: str, proposed: Step | None = None) -> Prediction:
        """For a run, perhaps with a next step; or for an operation, named by its key's start."""
        with self.store() as store:
            query = "SELECT run, position FROM steps WHERE key >= ?1 AND key < ?1 || 'g' LIMIT 2"
            match store.db.execute(query, (name,)).fetchall() if len(name) >= 6 else []:
                case [(run_id, at)] if proposed is None:
                    whole = listing.one_run(store, run_id)
                    run, step = whole.so_far(at), whole.steps[at]
                    proposed = Step(step.tool, step.arguments, writes=step.writes)
                case _:
                    run = listing.one_run(store, name)
        return self.predict_for(run, proposed)

    def forecast(self, key: str, args: dict[str, Any] | None = None) -> CallForecast | None:
        """For the operation with this whole key, if the history has it; perhaps with new `args`."""
        with self.store() as store:
            query = "SELECT run, position FROM steps WHERE key = ?"
            if not (place := store.db.execute(query, (key,)).fetchone()):
                return None
            [run], at = store.runs("WHERE id = ?", [place[0]]), place[1]
        step = run.steps[at]
        proposed = Step(step.tool, step.arguments if args is None else args, writes=step.writes)
        return forecast_of(self.predict_for(run.so_far(at), proposed))

    def fit(self) -> None:
        """Bring the weights of forecasts up to date, so that no question has to."""
        with self.history.index() as index:
            fit_of(index, finished=False)

    def predict_for(self, run: Run, proposed: Step | None = None) -> Prediction:
        tools = self.control().manifest.tools
        reads = {name for name, tool in tools.items() if tool.spec.safety == "read"}
        with self.history.index() as index:
            return predict(index, run, proposed, reads=reads)

    def agent_periods(self, *, period_days: int = 7, since_ms: int = 0) -> list[AgentPeriod]:
        """By agent, then by period. Periods are in UTC, and weeks start on Monday."""
        with self.store() as store:
            return listing.agent_periods(store, max(period_days, 1) * DAY_MS, since_ms)

    def runs(self, cohort: Cohort = _EVERY_RUN, *, limit: int = 50, skip: int = 0) -> list[Listed]:
        """The newest first."""
        with self.store() as store:
            return listing.listed(store, cohort, limit, skip)

    def run(self, name: str) -> Run:
        """By its id, the start of that, or its session if that holds no other run."""
        with self.store() as store:
            return listing.one_run(store, name)

    def cohort(self, cohort: Cohort, *, limit: int = MAX_RUNS) -> list[Run]:
        """The newest runs, whole."""
        clauses, values = cohort.sql()
        with self.store() as store:
            return store.runs(f"{clauses} LIMIT ?", [*values, limit])

    def drift_of_cohorts(self, a: Cohort, b: Cohort, *, level: float = 0.05) -> CohortDrift:
        try:
            ours, theirs = (self.cohort(it, limit=MAX_RUNS) for it in (a, b))
            drift = compare_cohorts(ours, theirs, level=level)
        except ValueError as error:
            raise RemitError(f"Cannot compare: {error}.") from None
        with self.store() as store:  # older runs, which were never read, are left out too
            runs = sum(
                store.db.execute(f"SELECT count(*) FROM runs {clauses}", values).fetchone()[0]
                for clauses, values in (a.sql(), b.sql())
            )
        return replace(drift, left_out=runs - len(drift.a) - len(drift.b))

    def suggest(
        self, *, min_approvals: int = 10, any_value: Collection[str] = (), since_ms: int = 0
    ) -> Advice:
        """From the newest approvals, but from every objection, however old."""
        with self.store() as store:
            rulings = store.rulings(f"WHERE time_ms >= ? AND {_OBJECTED}", [since_ms])
            newest = f"WHERE time_ms >= ? AND verdict = ? AND NOT {_OBJECTED} ORDER BY time_ms DESC"
            for verdict in ("approved", "unattended"):
                rulings += store.rulings(f"{newest} LIMIT ?", [since_ms, verdict, _CALLS_MINED])
            return advise(rulings, self.history.controls(store)[-1], min_approvals, any_value)

    def whatif(
        self, policy: str, *, tools: Manifest | None = None, sessions: int = WHATIF_SESSIONS
    ) -> WhatIf:
        """Replay the newest sessions under this Cedar text, with the tools in force or these."""
        with self.store() as store:
            controls = self.history.controls(store)
            candidate = Policy(policy, tools := tools or controls[-1].manifest)
            names = store.governed_sessions()
            chosen = ((name, store.decisions(name)) for name in names[:sessions])
            older = len(names[sessions:])
            report = what_if(candidate, tools, chosen, controls, self.history.vault, older)
            (imported,) = store.db.execute("SELECT count(*) FROM runs WHERE imported").fetchone()
            return replace(report, imported_runs=imported)

    def shadows(self, *, sessions: int = WHATIF_SESSIONS) -> Shadows:
        """What the staged policy and agents in shadow would have done in the newest sessions."""
        with self.store() as store:
            chosen = map(store.decisions, store.governed_sessions()[:sessions])
            return shadows_in(chosen, self.history.controls(store)[-1])

    def imports(self, ids: Iterable[str]) -> dict[str, bool]:
        """Those that were ever imported, erased or not, each with whether it is in the clear."""
        query = (
            "SELECT EXISTS (SELECT 1 FROM runs WHERE id = ?2 AND key_id IS NULL) "
            "FROM sessions WHERE name = ?1 || ?2"
        )
        with self.store() as store:
            found = ((it, store.db.execute(query, (IMPORT, it)).fetchone()) for it in ids)
            return {it: bool(row[0]) for it, row in found if row}

    @contextmanager
    def store(self) -> Iterator[Store]:
        if self._fresh_s is not None and time.monotonic() - self._read_s >= self._fresh_s:
            self.catch_up()
        with self.history.store() as store:
            yield store
