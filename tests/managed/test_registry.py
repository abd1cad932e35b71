"""Confluent's own client, on Remit's registry and on one that it shares with a team's."""

import asyncio
import json
from contextlib import asynccontextmanager

import avro.schema
import pytest
from aiohttp import encode_basic_auth, web
from aiohttp.test_utils import TestServer
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.serialization import SerializationContext

from benchmarks.synthetic_log import Scribe
from remit.schemas.catalogue import BY_ID, BY_TYPE
from tests.api.support import served
from tests.bank import Bank, bank_app

DECISION = BY_TYPE["remit.Decision", 1]
CLICK = json.dumps(
    {"type": "record", "name": "Click", "fields": [{"name": "page", "type": "string"}]}
)


@asynccontextmanager
async def teams_registry():
    """It wants a password, and has given its one schema the id of Remit's decisions."""

    async def answer(request):
        if request.headers.get("authorization") != encode_basic_auth("team", "word"):
            return web.json_response({"error_code": 401, "message": "Unauthorized"}, status=401)
        if request.path in (f"/schemas/ids/{DECISION.id}", "/subjects/clicks-value"):
            found = {"subject": "clicks-value", "id": DECISION.id, "version": 1, "schema": CLICK}
            return web.json_response(found)
        return web.json_response({"error_code": 40401, "message": "not found"}, status=404)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        yield str(server.make_url(""))


async def test_every_schema_is_looked_up_as_kafka_connects_converter_does():
    def look_up(url):
        with SchemaRegistryClient({"url": url}) as registry:
            for own in BY_ID.values():
                fetched = registry.get_schema(own.id).schema_str
                rewritten = Schema(str(avro.schema.parse(fetched)))  # as Apache's library writes it
                found = registry.lookup_schema(own.type, rewritten, deleted=True)
                assert (found.schema_id, found.version) == (own.id, own.version)
            for subject, text, code in (
                ("remit.Decision", CLICK, 40403),
                ("clicks-value", CLICK, 40401),
                ("remit.Decision", "[" * 50_000, 42201),
                ("remit.Decision", '{"type": "record"}', 42201),
            ):
                with pytest.raises(SchemaRegistryError) as refusal:
                    registry.lookup_schema(subject, Schema(text))
                assert refusal.value.error_code == code

    async with served(bank_app(Bank())) as api:
        await asyncio.to_thread(look_up, f"{api.address}/registry")


async def test_one_deserializer_reads_both_topics_although_their_ids_collide():
    def both_ways(url, topic, decision):
        with SchemaRegistryClient({"url": url, "basic.auth.user.info": "team:word"}) as registry:
            decode, looking_up = AvroDeserializer(registry), {"auto.register.schemas": False}
            ours, theirs = (SerializationContext(it, "value") for it in (topic, "clicks"))
            click = AvroSerializer(registry, CLICK, conf=looking_up)({"page": "/"}, theirs)
            assert click[:5] == decision[:5]
            for _ in range(2):
                assert decode(click, theirs) == {"page": "/"}
                read = decode(decision, ours)
                assert decode(read["events"][0]["body"], ours)
            encode = AvroSerializer(registry, json.dumps(DECISION.avro), conf=looking_up)
            assert encode(read, ours) == decision

    async with teams_registry() as theirs, served(bank_app(Bank()), registry_url=theirs) as api:
        decision = next(Scribe(0).traffic(1)).value
        topic = api.client.settings.topic("events")
        await asyncio.to_thread(both_ways, f"{api.address}/registry/shared", topic, decision)


async def test_the_shared_address_only_reads_and_has_no_credentials_of_its_own():
    async def code(method, path):
        return (await anyone.request(method, f"/registry/shared/{path}")).json()["error_code"]

    async with served(bank_app(Bank())) as api:
        anyone = await api.bearing()
        assert "REMIT_REGISTRY_URL" in (await anyone.get("/registry/shared/subjects")).text
        async with teams_registry() as theirs:
            api.client.settings = api.client.settings.model_copy(update={"registry_url": theirs})
            assert await code("GET", "schemas/ids/3") == 401
            assert await code("POST", "subjects/clicks-value/versions") == 40501
            assert await code("GET", "subjects/%2E%2E/admin") == 40501
            assert await code("GET", "admin") == 40501
        assert await code("GET", "schemas/ids/3") == 50003
