"""`remit find` among a million payments: python -m benchmarks.find

The log is written directly, as in `synthetic_log`: a year of payments to 5,000 vendors, whose names
and accounts are personal fields. Each time is that of a whole process, from its start to its exit.
"""

import csv
import io
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
import psutil
from msgspec.structs import replace

from benchmarks.peers.report import spread, table
from benchmarks.synthetic_log import Scribe, story
from remit.infra.kafka import LocalKafka
from remit.projections.search.index import SearchIndex
from remit.schemas import operations as e
from remit.schemas.codec import encode
from remit.schemas.hashing import canonical
from remit.schemas.payloads import wrap
from remit.storage.blobs import Blobs, mark_of
from remit.storage.personal import PERSONAL_JSON
from remit.storage.personal_fields import tokens_for
from remit.storage.subjects import Subject
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings

EACH_VENDOR, EACH_SESSION, PARTITIONS = 200, 10, 2  # payments to a vendor, and in a session
YEAR_MS = 365 * 86_400_000
AUDIT = ["vendor=V-17", "--tool", "pay", "--outcome", "executed", "--month", "last", "--csv"]
BY_ACCOUNT = [f"iban=DE{17:020d}", "--csv"]
SEARCHES = {
    "A vendor's payments last month, as CSV": AUDIT,
    "All of them, by a personal field, as CSV": BY_ACCOUNT,
    "One invoice, by its number": ["#W0302"],
    "An approver's newest, and how many": ["--approver", "ann"],
    "A word that every operation has": ["pay"],
    "Nothing, and what was searched": ["nowhere"],
}


def enrolled(settings, count):
    """Each vendor's id, and the tokens of their name and account."""
    Blobs(settings.blobs_url).write(mark_of(settings.namespace), b"")
    vault, vendors = settings.vault(), []
    for number in range(count):
        own = [(f"V-{number}", it) for it in (f"Trader No{number}", f"DE{number:020d}")]
        name, iban = tokens_for(vault, own)
        vendors.append({"vendor": f"V-{number}", "name": name, "iban": iban})
    return vendors


def write(settings, vendors, operations, until, partition):
    """Give what V-17 was paid in the month before that of `until`, and in how many payments."""
    producer, scribe = clients.producer(settings, f"bench.{partition}"), Scribe(partition)
    chance, topic, paid = random.Random(partition), settings.topic("events"), []
    end = until.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    month = [it.timestamp() * 1000 for it in ((end - timedelta(days=1)).replace(day=1), end)]
    sessions, invoice = operations // PARTITIONS // EACH_SESSION, partition
    producer.init_transactions()
    for number in range(sessions):
        if number % 500 == 0:
            producer.begin_transaction()
        session = f"run-{partition}-{number}"
        now_ms = round(until.timestamp() * 1000) - YEAR_MS + YEAR_MS * number // sessions
        for events in story(session, EACH_SESSION):
            if type(proposed := events[0]) is e.Proposed:
                who, cents = chance.choice(vendors), chance.randrange(100, 500_000)
                amount, invoice = Decimal(cents).scaleb(-2), invoice + PARTITIONS
                args = who | {"invoice": f"#W{invoice:04d}", "amount": str(amount)}
                wrapped = wrap(canonical(args), None, PERSONAL_JSON)
                events[0] = replace(proposed, tool="pay", args=wrapped)
                if amount > 4000:
                    events.insert(1, e.Approved(key=proposed.key, role="manager", by="human:ann"))
                if who["vendor"] == "V-17" and month[0] <= now_ms < month[1]:
                    paid.append(amount)
            value = encode(replace(scribe.decision(session, events), now_ms=now_ms))
            producer.produce(topic, value, session.encode(), partition)
        del scribe.sequences[session]
        if number % 500 == 499 or number == sessions - 1:
            producer.commit_transaction()
    return paid


def find(settings, words):
    """What it printed, its seconds, and its peak memory in MB."""
    env = os.environ | {"REMIT_KAFKA": settings.kafka, "REMIT_HOME": str(settings.home)}
    command, began_s = [sys.executable, "-m", "remit", "find", *words], time.monotonic()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise click.ClickException(f"remit find {' '.join(words)} failed.")
    return printed, time.monotonic() - began_s, usage.ru_maxrss >> (20 if psutil.MACOS else 10)


def rows_of(settings, words):
    return list(csv.DictReader(io.StringIO(find(settings, words)[0])))


def require_books(settings, paid, name):
    rows = rows_of(settings, AUDIT)
    amounts = sorted(Decimal(row["args.amount"]) for row in rows)
    if not paid or amounts != sorted(paid) or any(row["args.name"] != name for row in rows):
        raise click.ClickException("The CSV does not hold the payments that were written.")
    print(f"{len(rows)} payments to {name} last month, for {sum(amounts):,}")


@click.command()
@click.option("--operations", default=1_000_000, type=click.IntRange(min=10_000))
@click.option("--rounds", default=5)
def main(operations, rounds):
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder, "kafka")) as kafka:
        settings = Settings(
            kafka=kafka.bootstrap, home=Path(folder), partitions=PARTITIONS, dev=True
        )
        topics.create(settings)
        click.echo(f"writing {operations:,} operations", err=True)
        vendors = enrolled(settings, operations // EACH_VENDOR)
        writing = partial(write, settings, vendors, operations, datetime.now(UTC))
        with ProcessPoolExecutor(PARTITIONS, get_context("spawn")) as pool:
            paid = [it for own in pool.map(writing, range(PARTITIONS)) for it in own]

        _, took_s, peak_mb = find(settings, ["#W0302"])
        size = SearchIndex(settings).path.stat().st_size
        print(f"The first search indexed {operations:,} in {took_s:.0f} s, with {peak_mb} MB.")
        print(f"The index takes {size >> 20:,} MB: {size // operations:,} bytes an operation.\n")
        rows = [["Search", "Seconds"]]
        for name, words in SEARCHES.items():
            rows.append([name, spread([find(settings, words)[1] for _ in range(rounds)], 2)])
        print(*table(rows), "", sep="\n")

        require_books(settings, paid, "Trader No17")
        person = Subject(settings.vault().blobs, settings.namespace, "V-17")
        person.destroy(person.key_id())
        require_books(settings, paid, "[erased]")
        if rows_of(settings, BY_ACCOUNT):
            raise click.ClickException("The erased vendor is still found by their account.")


if __name__ == "__main__":
    main()
