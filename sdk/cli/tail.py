import json
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain

import click
from confluent_kafka import TopicPartition

from remit.cli.common import json_option
from remit.cli.layout import say
from remit.cli.timeline import Timeline, entry
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError
from remit.schemas.partitions import REJECTS, RESERVED, partition_of
from remit.streams import log
from remit.streams.attestation_check import UNATTESTED, AttestationCheck
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings


@click.command("tail")
@click.argument("session", required=False)
@click.option("--from-start", is_flag=True, help="Begin with all that is already in the log.")
@click.option("--no-follow", is_flag=True, help="Print what is in the log now, and stop.")
@click.option("--all", "everything", is_flag=True, help="Include Remit's own bookkeeping.")
@json_option
def command(
    session: str | None, from_start: bool, no_follow: bool, everything: bool, as_json: bool
) -> None:
    """Follow decisions as they are committed: all of them, or one SESSION's.

    With --json, each line is one decision.
    """
    settings = Settings.load()
    count = topics.describe(settings).partitions
    numbers = [n for n in range(count) if session is None or n == partition_of(session, count)]
    ends, zeros = log.ends(settings, "events", numbers), dict.fromkeys(numbers, 0)
    batches: Iterator[list[Record]]
    if no_follow:
        batches = log.read(settings, "events", zeros, ends)
    else:
        past = log.read(settings, "events", zeros if from_start else ends, ends)
        batches = chain(past, _followed(settings, ends))
        say(f"Following {session or settings.namespace}. Ctrl-C stops.", err=True)
    vault, timeline = settings.vault(), Timeline(everything=everything)
    attestations = AttestationCheck.of(settings)
    with suppress(KeyboardInterrupt):
        for record in (record for batch in batches for record in batch):
            if not _is_wanted(record.key.decode(errors="replace"), session, everything):
                continue
            where = f"Partition {record.partition}, offset {record.offset}"
            if attestations and attestations.first_unattested([record]):
                say(f"{where} is left out: {UNATTESTED}. Run: remit verify", err=True)
                continue
            try:
                shown = entry(decode(record.value, Decision), vault)
            except RefusalError:
                say(f"{where} is not a decision. Check the log with: remit verify", err=True)
                continue
            if as_json:
                click.echo(json.dumps(shown))
            else:
                timeline.print(shown)


def _is_wanted(name: str, session: str | None, everything: bool) -> bool:
    if session is not None:
        return name == session
    return everything or name.startswith(REJECTS) or not name.startswith(RESERVED)


def _followed(settings: Settings, starts: dict[int, int]) -> Iterator[list[Record]]:
    topic = settings.topic("events")
    with closing(clients.consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, number, at) for number, at in starts.items()])
        while True:
            yield log.take(consumer, 0.25)
