import sys
from dataclasses import asdict

import click

from remit.cli.common import json_option, load_app, print_json
from remit.cli.layout import say, table
from remit.insight.archiver.service import Archiver
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings


@click.command("archive")
@click.option("--status", is_flag=True, help="Only show where each partition stands.")
@click.option("--app", metavar="APP", help="Needed for retention, which keeps its views' states.")
@json_option
def command(status: bool, app: str | None, as_json: bool) -> None:
    """Copy all sealed history to the blob store now, as Avro files.

    Kafka keeps its own copy unless REMIT_TRIM_AFTER_DAYS is set, and the archive keeps everything
    unless REMIT_RETENTION_DAYS is. If a partition has to be left as it is, this says why and exits
    with 1. To run it all the time: remit serve APP --role archiver
    """
    settings = Settings.load()
    archiver = None if status else Archiver(settings, load_app(app) if app else None)
    troubles = archiver.round(at_once=True) if archiver else []
    archive, numbers = log.Archive(settings), list(range(topics.describe(settings).partitions))
    lows, ends = log.beginnings(settings, "events", numbers), log.ends(settings, "events", numbers)
    rows = [
        {
            "partition": number,
            "decisions": last.decisions if last else 0,
            "archived_to": last.end if last else 0,
            "kafka_from": lows[number],
            "kafka_to": ends[number],
        }
        for number in numbers
        for last in [archive.of("events", number).last()]
    ]
    where = f"{archive.files.location}/{archive.folder}"
    if as_json:
        print_json({"folder": where, "partitions": rows, "troubles": list(map(asdict, troubles))})
    else:
        head = ("Partition", "Decisions archived", "Offsets in the archive", "Offsets in Kafka")
        table([head, *map(_cells, rows)])
        click.echo(f"Files: {where}")
        for why in dict.fromkeys(trouble.why for trouble in troubles):
            say(why, err=True)
    sys.exit(1 if troubles else 0)


def _cells(row: dict[str, int]) -> list[str]:
    archived, live = _span(0, row["archived_to"]), _span(row["kafka_from"], row["kafka_to"])
    return [str(row["partition"]), f"{row['decisions']:,}", archived, live]


def _span(start: int, end: int) -> str:
    return f"{start:,} to {end - 1:,}" if start < end else "none"
