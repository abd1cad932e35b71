import asyncio
import re
import sys

from remit.infra.process import Child
from remit.projections.queries.views import Views
from remit.schemas.operations import AttemptGranted, BecameAmbiguous, Executed
from remit.streams.kafka import clients
from tests.cluster import ROOT, environment, eventually, start_ready
from tests.streams import till
from tests.streams.support import events, load


async def terminate(child):
    process = child._process
    await asyncio.to_thread(child.stop)
    assert process.returncode == 0, child.output()
    assert not re.search("Traceback|Event loop is closed| ERROR ", child.output()), child.output()


def is_shared_out(settings):
    """Each role's group has two members, with a partition each."""
    admin = clients.admin(settings)
    groups = (each.group_id for each in admin.list_consumer_groups().result().valid)
    own = [group for group in groups if group.startswith(f"{settings.namespace}.")]
    members = (each.result().members for each in admin.describe_consumer_groups(own).values())
    shares = [[len(m.assignment.topic_partitions) for m in each] for each in members if each]
    return shares == [[1, 1]] * 3


async def more_are_paid():
    before = len(till.paid())
    await eventually(lambda: len(till.paid()) > before + 16)


async def test_sigterm_under_load_leaves_nothing_in_doubt(client, settings):
    roles = ["--role", "decider", "--role", "outbox"]
    command = [sys.executable, "-m", "remit", "serve", till.NAME, *roles]
    server = Child("both", command, settings.home, cwd=ROOT, env=environment(settings))
    try:
        await start_ready(server)
        async with load(client, callers=32, wait_s=0.2) as begun:
            await more_are_paid()
            await terminate(server)
            # Every attempt has its receipt already, with no need of a restart.
            receipts, grants = events(settings, Executed), events(settings, AttemptGranted)
            assert len(receipts) == len(till.paid()) < len(begun)
            assert {each.key for each in grants} == {each.key for each in receipts}
            await start_ready(server)
    finally:
        server.kill()
    assert till.paid() == begun


async def test_two_of_each_role_share_the_partitions_through_a_rolling_restart(
    client, settings, processes
):
    everyone = processes(*["decider", "outbox", "projector"] * 2)
    await start_ready(*everyone)
    async with load(client, wait_s=0.1) as begun:
        await eventually(lambda: asyncio.to_thread(is_shared_out, settings))
        for child in everyone:
            await more_are_paid()
            await terminate(child)
            await more_are_paid()
            await start_ready(child)
        await eventually(lambda: asyncio.to_thread(is_shared_out, settings))
        await more_are_paid()
    assert till.paid() == begun
    assert events(settings, BecameAmbiguous) == []

    async with Views(settings) as views:

        async def show_each_payment_once():
            sessions = [await views.session(f"task-{number}") for number in begun]
            return all(session and session.executed == 1 for session in sessions)

        await eventually(show_each_payment_once)
