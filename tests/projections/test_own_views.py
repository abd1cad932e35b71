import datetime
import http
import itertools
import random
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest

import remit
from benchmarks.synthetic_log import Scribe, story
from remit.kernel.app_events import AppEvent, as_stored
from remit.projections import custom
from remit.schemas.erasure import ErasureBegan
from remit.schemas.tasks import SessionOpened
from remit.storage.blobs import Blobs
from remit.storage.subjects import Subject
from remit.storage.vault import Vault
from remit.testing import runtime
from tests.bank import Bank, bank_app
from tests.projections.support import fold


async def refunded(app, view):
    async with runtime(app) as it:
        for ticket in ("ticket-1", "ticket-2", "ticket-3", "ticket-4"):
            async with it.client.task(ticket, agent="support") as run:
                await run.step("refund").call("refund", order_id="A1", cents=40)
        return it.view(view)


async def test_the_view_in_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "views.md").read_text(encoding="utf-8")
    scope = {"app": (app := bank_app(Bank())), "remit": remit, "__name__": __name__}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], scope)
    assert (await refunded(app, scope["asked"]))["ticket-1"] == scope["Asked"](refunds=1, cents=40)


@pytest.mark.parametrize(
    ("impure", "why"),
    [
        (lambda: datetime.date.today().year, r"calls date.today\(\)"),
        (lambda: int(random.random() * 0), r"calls Random.random\(\)"),
        (lambda: hash("a") * 0, r"calls hash\(\)"),
        (itertools.count().__next__, "disagree on the session ticket-"),
    ],
)
async def test_a_fold_that_reads_more_than_its_event_fails_the_check(impure, why):
    app = bank_app(Bank())
    view = app.view(version=1, name="impure")(lambda state, event: impure())
    with pytest.raises(remit.RemitError, match=why):
        await refunded(app, view)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"version": 1, "name": "inbox"}, "cannot name a view"),
        ({"version": 0, "name": "mine"}, "whole number from 1"),
        ({"version": 1, "name": "mine", "types": ["Executed"]}, "written in full"),
    ],
)
def test_a_view_that_could_never_work_is_refused(options, why):
    with pytest.raises(remit.RemitError, match=why):
        bank_app(Bank()).view(**options)(lambda state, event: None)


@pytest.mark.parametrize(("state", "why"), [(object(), "does not fit"), ("x" * 2**18, "256 KiB")])
def test_a_state_that_cannot_be_kept_stops_the_view(state, why, tmp_path):
    view = bank_app(Bank()).view(version=1, name="odd")(lambda _, event: state)
    records = [Scribe(0).record("ticket", next(story("ticket", 1)))]
    with pytest.raises(remit.RemitError, match=why):
        fold(custom.Custom(view, Vault(Blobs(tmp_path))), records)


def test_a_state_made_of_the_apps_own_events_is_erased_with_its_session(tmp_path):
    app, vault, scribe = bank_app(Bank()), Vault(Blobs(tmp_path)), Scribe(0)

    @dataclass
    class Home:
        street: str = ""

    app.domain(Home).event(name="Moved")(Home)
    view = app.view(version=1, name="street", types=["bank.Moved"])(lambda _, e: e.data.street)
    key_id = (subject := Subject(vault.blobs, "test", "c1")).enrol()
    moved = as_stored(AppEvent("bank.Moved", 1, vault.wrap({"street": "Elm Row"}, key_id)))
    records = [scribe.record("ticket", [SessionOpened("agent:support", key_id), moved])]
    live = fold(custom.Custom(view, vault), records)
    assert custom.states(view, 1, live.rows.items(), vault) == [("ticket", "Elm Row")]
    assert b"Elm" not in live.rows["ticket"]

    subject.destroy(key_id)
    assert custom.states(view, 1, live.rows.items(), vault) == []
    records.append(scribe.record("ticket", [ErasureBegan(key_id, "human:admin")]))
    live.take(records[1:])
    rebuilt = fold(custom.Custom(view, vault), records)
    assert (live.place, live.index) == (rebuilt.place, set())


class Tally(pydantic.BaseModel):
    by: dict[str, int] = {}


async def test_a_fold_may_copy_a_default_and_hash_a_key():
    def tally(state: Tally | None, event) -> Tally:
        state = (state or Tally()).model_copy(deep=True)
        state.by["events"] = len({uuid.UUID(int=1), http.HTTPStatus.OK})
        return state

    view = (app := bank_app(Bank())).view(version=1)(tally)
    assert (await refunded(app, view))["ticket-1"] == Tally(by={"events": 2})
