import time

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic


def eventually(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def create_topic(config, topic):
    admin = AdminClient(config)
    admin.create_topics([NewTopic(topic, 1)])[topic].result()


def commit(config, topic, value):
    with Producer({**config, "transactional.id": topic}) as producer:
        producer.init_transactions(90)
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.commit_transaction(90)


def read(config, topic, count):
    with Consumer({**config, "group.id": topic, "enable.auto.commit": False}) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        return [message.value() for message in consumer.consume(count, timeout=60)]
