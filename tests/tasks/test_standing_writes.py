"""A clinic books a visit as a saga, and some of its writes cannot be taken back."""

import asyncio
from datetime import date

import pytest

import remit
import remit.testing
from remit.projections.sessions import Sessions
from tests.cluster import eventually

POLICY = """
@unattended permit (principal, action in Action::"writes", resource);
@unattended permit (principal, action in Action::"undos", resource);
"""


class Clinic:
    def __init__(self, folder):
        (folder / "clinic.cedar").write_text(POLICY)
        self.app = app = remit.App("clinic", policy=folder / "clinic.cedar", close_after=86_400)
        self.rooms, self.locked = [], set()

        @app.external
        async def book(room: str, day: date | None = None) -> None:
            self.rooms.append(room)

        @book.undo
        async def free(room: str, day: date | None = None) -> None:
            if room in self.locked:
                raise remit.Refused("That calendar is locked.")
            self.rooms.remove(room)

        @app.external
        async def text(words: str) -> int:
            return len(words)

        @app.handler(agent="theatre", accepts=["desk"])
        async def theatre(run):
            await run.step("book").call(book, room="theatre")
            await run.escalate("Which surgeon?")


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path)


@pytest.fixture
async def world(clinic):
    async with remit.testing.runtime(clinic.app) as runtime:
        yield runtime


async def fail_after(world, *rooms):
    async with world.client.task("visit", agent="desk", subject="mia") as run:
        await run.undo_on_failure()
        async with run.child("tell") as child:
            await child.undo_on_failure()
            assert await child.step("text").call("text", words="See you.") == 8
            await child.fail("No reply.")
        await world.advance(1)
        for room in rooms:
            await run.step(room).call("book", room=room, day=date(2031, 5, 1))
        await run.fail("No doctor is free.")
    await world.advance(1)


def waiting(world):
    return {item.cause: item.key for item in world.inbox()}


async def test_a_write_with_no_undo_calls_a_human_once(clinic, world):
    for _ in range(2):
        await fail_after(world, "a")
    assert (clinic.rooms, [*waiting(world)]) == ([], ["no_undo"])
    await world.client.human().dismiss("visit", key := waiting(world)["no_undo"], note="I rang.")
    await world.restart()
    await world.advance(60)
    assert (waiting(world), len(world.events("visit", "Escalated"))) == ({}, 1)
    with pytest.raises(remit.RefusalError, match="no_incident"):
        await world.client.human().dismiss("visit", key)


async def test_a_stuck_saga_goes_on_once_its_write_is_put_right_by_hand(clinic, world):
    clinic.locked.add("b")
    await fail_after(world, "a", "b")
    human, first = world.client.human(), waiting(world)["undo_failed"]
    await human.undo("visit", world.events("visit", "SagaEnded")[-1].stuck_at)
    await world.advance(1)
    with pytest.raises(remit.RefusalError, match="no_incident"):
        await human.dismiss("visit", first)  # a later undo has taken its place
    assert clinic.rooms == ["a", "b"]
    await human.dismiss("visit", waiting(world)["undo_failed"])
    await world.advance(1)
    assert (clinic.rooms, [*waiting(world)]) == (["b"], ["no_undo"])
    assert world.events("visit", "SagaEnded")[-1].stuck_at is None


async def test_what_stands_in_a_closed_session_can_still_leave_the_inbox(clinic, world):
    clinic.locked.add("b")
    await fail_after(world, "a", "b")
    await world.advance(2 * 86_400)
    assert world.events("visit", "SessionClosed") and len(waiting(world)) == 2
    for key in waiting(world).values():
        await world.client.human().dismiss("visit", key)
    await world.advance(60)
    assert (clinic.rooms, waiting(world)) == (["a", "b"], {})


async def test_a_saga_leaves_alone_the_child_that_a_human_has_taken_over(clinic, world):
    async with world.client.task("visit", agent="desk") as run:
        await run.undo_on_failure()
        await run.step("ward").call("book", room="ward")
        handing = asyncio.create_task(run.hand_off("operate", agent="theatre"))
        await eventually(world.inbox)
        await world.client.human().take_over("visit", "visit/operate", agent="theatre")
        await run.fail((await handing).reasons[0])
    await world.advance(1)
    assert clinic.rooms == ["theatre"]


async def test_a_session_is_listed_as_failed_until_a_later_task_is_completed(world):
    async with world.client.task("visit", agent="desk") as run:
        await run.fail("No doctor is free.")
    assert world._folded(Sessions())["visit"].status == "failed"
    async with world.client.task("again", agent="desk", session="visit") as run:
        await run.complete()
    assert world._folded(Sessions())["visit"].status == "completed"
