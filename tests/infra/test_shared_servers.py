import uuid

import redis
from confluent_kafka import Producer


def test_the_shared_kafka_serves_transactions(kafka):
    with Producer({"bootstrap.servers": kafka, "transactional.id": uuid.uuid4().hex}) as producer:
        producer.init_transactions(60)
        assert producer.list_topics(timeout=60).brokers


def test_the_shared_redis_is_version_8_and_never_evicts(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        info = client.info()
    assert info["redis_version"].startswith("8.")
    assert info["maxmemory_policy"] == "noeviction"
