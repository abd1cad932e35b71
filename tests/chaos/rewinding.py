from remit.schemas.envelopes import HEADER
from remit.streams.kafka import clients


def publish_again(settings, topic, records):
    """The very bytes, with their signatures, at the end of the topic."""
    producer, errors = clients.producer(settings), []
    for record in records:
        producer.produce(
            settings.topic(topic),
            record.value,
            record.key,
            record.partition,
            headers=[(HEADER, record.signature)],
            on_delivery=lambda error, _: errors.append(error),
        )
    assert producer.flush(120) == 0 and not any(errors)
