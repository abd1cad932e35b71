import asyncio
import json

import pytest
from click.testing import CliRunner

from benchmarks.synthetic_log import START_MS
from remit.cli import main
from remit.projections.engine.rebuild import rebuild
from remit.schemas.errors import RemitError
from tests.cluster import environment
from tests.projections.support import app


async def walk(ask, **filters):
    page = await ask(limit=7, **filters)
    items = list(page.items)
    while page.next:
        page = await ask(limit=7, after=page.next, **filters)
        items += page.items
    assert len(items) == page.total
    return items


async def test_pages_hold_each_match_once_and_in_order(settings, views, log):
    log.grow(0, 200)
    log.grow(1, 150)
    await asyncio.to_thread(rebuild, settings, app)
    everyone = await walk(views.sessions)
    assert {s.name for s in everyone} == {name for each in log.scribes for name in each.sequences}
    assert everyone == sorted(everyone, key=lambda s: (-s.opened_ms, s.name))
    chosen = [s for s in everyone if s.status == "completed" and s.name.startswith("ticket-0-1")]
    found = await walk(views.sessions, agent="support", status="completed", prefix="ticket-0-1")
    assert found == sorted(chosen, key=lambda s: s.name) != []
    assert await walk(views.sessions, agent="sales") == []
    assert {item.session for item in await walk(views.inbox)} == {"ticket-0-0", "ticket-1-0"}
    paid = await walk(lambda **page: views.page("paid", **page))
    assert [name for name, _ in paid] == sorted(s.name for s in everyone if s.operations)
    for bad in ({"after": "?"}, {"limit": 0}, {"status": "asleep"}):
        with pytest.raises(RemitError):
            await views.sessions(**bad)


async def test_a_session_is_read_as_of_any_sequence_or_time(settings, views, log):
    log.session(0, "long", writes=70)
    await asyncio.to_thread(rebuild, settings)
    for after, limit, last in ((0, None, 142), (60, 70, 130), (128, 99, 142), (200, 5, 0)):
        found = await views.decisions("long", after=after, limit=limit)
        assert [each.decision.sequence for each in found] == [*range(after + 1, last + 1)]
    for when in ({"sequence": 4}, {"at_ms": START_MS + 3}):
        then = await views.as_of("long", **when)
        assert [op.status for op in then.operations] == ["executed", "executing"]
        assert (then.session.sequence, then.view(app.views["paid", 2])) == (4, 300)
    assert (await views.as_of("long", at_ms=0)).session is None


def test_the_commands_rebuild_list_check_and_compare(settings, views, log):
    def remit(*words):
        result = CliRunner().invoke(main, words, env=environment(settings), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    mine = ("--app", "tests.projections.support:app")
    log.session(0, "ticket")
    assert "start a projector or run: remit rebuild" in remit("views")
    built = json.loads(remit("rebuild", "--json", *mine))
    assert [(view["state"], view["active"]["decisions"]) for view in built] == [("live", 6)] * 5
    log.session(1, "later", writes=0)
    assert "No projector feeds version 2 of paid." in remit("views")
    assert "Version 2 of paid is deterministic." in remit("views", "--check", *mine)
    assert remit("views", "--diff", "paid", *mine).startswith("ticket\n  - 2\n  + 300\n")
    remit("rebuild", "paid", "--remove")
    assert "paid" not in remit("views")
