import asyncio

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.api.support import begin, frames, refund, refusal, served_on_kafka
from tests.api.test_pages import blocks
from tests.bank import bank_app
from tests.domain.wallet import deposit, wallet_app


async def test_each_key_reads_its_own_writes_and_only_its_own_sessions(bank, settings):
    app = bank_app(bank)
    app.view(version=1, name="calls", types=["remit.Proposed"])(lambda n, _: (n or 0) + 1)
    async with served_on_kafka(app, settings) as api:
        ann, bob, sam = [await api.as_(actor) for actor in ("agent:ann", "agent:bob", "human:sam")]
        kim = await api.as_("human:kim", sessions=["b*"])
        runs = {ann: await begin(ann, "a/1"), bob: await begin(bob, "b1")}
        await begin(ann, "a/2")
        key = (await refund(ann, runs[ann], 9000, "A2")).json()["key"]

        async def listed(http, path, field):
            found, after = [], ""
            while after is not None:
                page = (await http.get(f"{path}limit=1&after={after}")).json()
                found, after = found + [item[field] for item in page["items"]], page["next"]
            return sorted(found)

        assert (await ann.get(f"/v1/operations/{key}")).json()["args"]["cents"] == 9000
        assert (await ann.get("/v1/sessions/a/1")).json()["status"] == "waiting"
        assert await listed(ann, "/v1/operations?session=a/1&", "key") == [key]
        assert await listed(ann, "/v1/sessions?", "name") == ["a/1", "a/2"]
        assert await listed(sam, "/v1/sessions?", "name") == ["a/1", "a/2", "b1"]
        assert await listed(kim, "/v1/sessions?", "name") == ["b1"]
        assert await listed(bob, "/v1/sessions?agent=ann&", "name") == []
        assert await listed(sam, "/v1/inbox?", "key") == [key]
        assert await listed(kim, "/v1/inbox?", "key") == []
        assert await listed(ann, "/v1/views/calls?", "state") == [1]
        assert await listed(bob, "/v1/views/calls?", "state") == []
        assert (await ann.get("/v1/views/calls/a/1")).json() == {"session": "a/1", "state": 1}
        assert refusal(await ann.get("/v1/views/inbox")) == (404, "unknown_view")
        assert refusal(await ann.get("/v1/inbox")) == (403, "only_humans_supervise")
        for stranger in (bob, kim):
            for path in ("/v1/sessions/{}", "/v1/operations?session={}", "/v1/views/calls/{}"):
                hidden, absent = [await stranger.get(path.format(name)) for name in ("a/1", "b9")]
                assert (hidden.status_code, hidden.json()) == (404, absent.json())
            assert (await stranger.get(f"/v1/operations/{key}")).status_code == 404

        # Both sessions were opened before the stream, so it must ask the views whose they are.
        async with bob.stream("GET", "/v1/events?type=remit.Executed") as response:
            await refund(ann, runs[ann], 1, step="small")
            await refund(bob, runs[bob], 2)
            events = frames(response)
            first = await anext(events)
        await refund(ann, runs[ann], 3, step="smaller")
        await refund(bob, runs[bob], 4, step="again")
        resume = {"Last-Event-ID": first["id"]}
        async with bob.stream("GET", "/v1/events?type=remit.Executed", headers=resume) as response:
            second = await anext(frames(response))
        assert [each["data"]["event"]["result"] for each in (first, second)] == ["paid 2", "paid 4"]


def read_with_stock_tools(bootstrap, topic, registry_url):
    """No Remit code runs in here."""
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": f"{topic}.stock"})
    consumer.assign([TopicPartition(topic, number, 0) for number in range(2)])
    with SchemaRegistryClient({"url": registry_url}) as registry:
        decode, where = AvroDeserializer(registry), SerializationContext(topic, MessageField.VALUE)
        bodies = {}
        try:
            while "remit.Executed" not in bodies:
                for event in decode(consumer.poll(60).value(), where)["events"]:
                    bodies[event["type"]] = decode(event["body"], where)
        finally:
            consumer.close()
        return bodies, registry.get_latest_version(f"{topic}-value").schema_id


async def test_a_stock_deserializer_reads_decisions_and_their_events(settings):
    async with served_on_kafka(wallet_app(), settings) as api:
        await deposit(api.client, "w", 5)
        where = settings.bootstrap, settings.topic("events"), f"{api.address}/registry"
        bodies, latest = await asyncio.to_thread(read_with_stock_tools, *where)
        page = {"address": api.address, "kafka": settings.kafka, "topic": settings.topic("events")}
        await asyncio.to_thread(exec, blocks("subscribers.md")[1], page)
    assert page["decision"]["namespace"] == settings.namespace
    assert bodies["remit.Proposed"]["tool"] == "deposit"
    assert bodies["shop.Deposited"]["inline"] == b'{"cents":5}'
    assert latest == 3


async def test_the_registry_says_what_is_missing_in_a_registrys_words(api):
    anyone = await api.bearing(None)
    codes = {
        "schemas/ids/99999": 40403,
        "schemas/ids/99999/versions": 40403,
        "subjects/x/versions": 40401,
        "subjects/remit.Decision/versions/9": 40402,
    }
    for path, code in codes.items():
        assert (await anyone.get(f"/registry/{path}")).json()["error_code"] == code
    assert (await anyone.post("/registry/subjects/remit.Decision/versions")).status_code == 405
    assert (await anyone.get("/registry/subjects/remit.Decision/versions")).json() == [1]
