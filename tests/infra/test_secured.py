import pytest
import redis
from aiokafka import AIOKafkaProducer
from aiokafka.errors import TopicAuthorizationFailedError
from confluent_kafka import KafkaError, Producer

from tests.infra.support import commit, create_topic, eventually, read
from tests.secured import SecuredKafka, SecuredRedis


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with SecuredKafka(tmp_path_factory.mktemp("secured"), users=["worker", "stranger"]) as kafka:
        create_topic(kafka.confluent_config("admin"), "shop.events")
        kafka.allow("worker", ["READ", "WRITE"], "TOPIC", "shop.")
        kafka.allow("worker", ["WRITE"], "TRANSACTIONAL_ID", "shop.")
        kafka.allow("worker", ["READ"], "GROUP", "shop.")
        yield kafka


async def test_both_clients_work_over_sasl_and_tls(secured):
    commit(secured.confluent_config("worker"), "shop.events", b"confluent")
    async with AIOKafkaProducer(**secured.aiokafka_options("worker")) as producer:
        await producer.send_and_wait("shop.events", b"aiokafka")
    assert read(secured.confluent_config("worker"), "shop.events", 2) == [b"confluent", b"aiokafka"]


async def test_a_user_with_no_grant_is_refused_by_both_clients(secured):
    with Producer(secured.confluent_config("stranger")) as producer:
        topic = producer.list_topics("shop.events", timeout=60).topics["shop.events"]
    assert topic.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    async with AIOKafkaProducer(**secured.aiokafka_options("stranger")) as producer:
        with pytest.raises(TopicAuthorizationFailedError):
            await producer.send_and_wait("shop.events", b"refused")


def test_a_wrong_password_is_refused(secured):
    codes = []
    mistyped = {"sasl.password": "wrong", "error_cb": lambda error: codes.append(error.code())}
    with Producer(secured.confluent_config("worker") | mistyped) as producer:
        eventually(lambda: producer.poll(0.1) and KafkaError._AUTHENTICATION in codes)


def test_secured_redis_wants_tls_and_its_password(tmp_path):
    with SecuredRedis(tmp_path) as server:
        assert redis.Redis.from_url(server.url).ping()
        with pytest.raises(redis.AuthenticationError):
            redis.Redis.from_url(server.url.replace(server.password, "wrong")).ping()
        with pytest.raises(redis.ConnectionError):
            redis.Redis.from_url(f"redis://:{server.password}@127.0.0.1:{server.port}").ping()
