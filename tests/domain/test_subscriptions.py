from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

import remit
import remit.testing
from remit import events
from remit.apps.versions import NewerVersion
from remit.kernel.partition.ledger import BrokenLedger
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import Decision, Message
from remit.schemas.partitions import partition_of
from remit.streams.subscriptions.subscription import OWN_TYPES
from tests.cluster import eventually
from tests.contract.conftest import on_kafka, start  # noqa: F401
from tests.domain.wallet import Deposited, deposit, take, wallet_app

APP = wallet_app()


def amounts(received):
    return [each.event.cents for each in received]


def deposits(client, **options):
    return client.subscribe(types=[Deposited], app=APP, **options)


def test_every_event_is_public():
    assert {kind.__name__ for kind in OWN_TYPES.values()} - set(events.__all__) == set()


async def test_a_subscriber_gets_typed_events_in_order_from_wherever_it_asks(start):  # noqa: F811
    client = await start(APP)
    await deposit(client, "w", 1, 2)
    await deposit(client, "other", 50)
    boundary_ms = client.link.clock() + 1
    await eventually(lambda: client.link.clock() > boundary_ms)
    async with deposits(client, since="now") as live:
        await deposit(client, "w", 3)
        assert amounts(await take(live, 1)) == [3]

    wanted = [events.Proposed, Deposited]
    async with client.subscribe(types=wanted, app=APP, session="w") as first:
        [proposed] = await take(first, 1)
    assert await proposed.open(proposed.event.args) == {"cents": 1}
    assert (proposed.type, proposed.session, proposed.sequence) == ("remit.Proposed", "w", 2)
    async with client.subscribe(types=wanted, app=APP, session="w", since=first.cursor) as rest:
        assert amounts((await take(rest, 5))[::2]) == [1, 2, 3]

    async with deposits(client, since=datetime.fromtimestamp(boundary_ms / 1000, UTC)) as later:
        assert amounts(await take(later, 1)) == [3]


async def test_a_group_resumes_at_the_event_that_it_failed_to_handle(start):  # noqa: F811
    client, seen = await start(APP), []
    await deposit(client, "w", 99)
    async with deposits(client, group="mailer", since="now"), deposits(client):
        pass
    await deposit(client, "w", 1, 2, 3)
    with pytest.raises(ConnectionError):
        async with deposits(client, group="mailer", since="now") as subscription:
            async for received in subscription:
                seen.append(received)
                if received.event.cents == 2:
                    raise ConnectionError
    async with deposits(client, group="mailer", since="now") as subscription:
        again = await take(subscription, 2)
    assert (amounts(seen), amounts(again)) == ([1, 2], [2, 3])
    assert again[0].id == seen[1].id != again[1].id


@pytest.fixture
async def recorded():
    """Three deposits, their partition to tamper with, and a client that has no root secret."""
    async with remit.testing.runtime(APP) as runtime:
        client = runtime.client
        await deposit(client, "w", 1, 2, 3)
        client.trusting = client.using(await client.identity.key("agent", "a"))
        client.trusting.settings = client.settings.model_copy(update={"root_secret": None})
        yield client, runtime._log.events[partition_of("w", 2)]


def rewrite(records, number, *messages):
    decision = decode(records[number].value, Decision)
    changed = replace(decision, events=(*messages, *decision.events))
    records[number] = records[number]._replace(value=encode(changed))


async def test_a_missing_decision_stops_the_subscriber(recorded):
    client, records = recorded
    del records[-2]
    with pytest.raises(BrokenLedger, match="should come next"):
        await take(deposits(client), 3)


async def test_a_changed_decision_stops_the_subscriber(recorded):
    client, records = recorded
    rewrite(records, -2, Message("shop.Forged", 1, b""))
    with pytest.raises(BrokenLedger, match="bad_signature"):
        await take(deposits(client), 3)
    with pytest.raises(BrokenLedger, match="does not follow the last one of w"):
        await take(deposits(client.trusting), 3)


async def test_types_that_the_subscriber_does_not_know_are_passed_over(recorded):
    client, records = recorded
    rewrite(records, -1, Message("remit.Invented", 1, b"?"), Message("crm.Called", 7, b"?"))
    last = await take(client.trusting.subscribe(session="w"), 2 + 3 * 4)
    assert [each.type for each in last[-5:]] == [
        "remit.Executed",
        "remit.Proposed",
        "remit.Authorised",
        "remit.DomainAdvanced",
        "remit.Executed",
    ]


async def test_a_wanted_event_of_a_later_version_is_an_error_and_never_lost(recorded):
    client, records = recorded
    rewrite(records, -1, Message("remit.Executed", 99, b"?"))
    with pytest.raises(NewerVersion, match=r"remit\.Executed version 99"):
        await take(client.trusting.subscribe(types=[events.Executed]), 3)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"types": [Deposited]}, "also pass app="),
        ({"since": "yesterday"}, "`since` is 'start', 'now'"),
        ({"since": "0-1-0"}, "`since` is 'start', 'now'"),
        ({"group": "g", "session": "w"}, "leave it out"),
    ],
)
async def test_a_subscription_that_cannot_work_says_why_at_once(recorded, options, text):
    with pytest.raises(remit.RemitError, match=text):
        recorded[0].subscribe(**options)
