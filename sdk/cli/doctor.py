import sys

import click

from remit.cli.common import asynchronous, json_option, print_json, printable
from remit.cli.layout import say
from remit.infra.doctor import examine
from remit.streams.settings import Settings


@click.command("doctor")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.option("--probe", is_flag=True, help="Prove fencing and offsets, on a scratch topic.")
@json_option
@asynchronous
async def command(strict: bool, probe: bool, as_json: bool) -> None:
    """Check Kafka, Redis, clocks and stuck operations, and say how to mend each.

    It needs no key, and only reads unless it probes. It exits with 1 if any check fails.
    """
    findings = await examine(Settings.load(), probing=probe)
    bad = ("fail", "warn") if strict else ("fail",)
    is_well = not any(each.level in bad for each in findings)
    if as_json:
        print_json({"ok": is_well, "findings": [each._asdict() for each in findings]})
    else:
        for each in findings:
            level = each.level.upper() if each.level in ("fail", "warn") else each.level
            say(f"{each.found} {each.mend}", lead=f"{level:<6}{each.check:<13}")
            if each.command:  # on one line, so that it can be pasted
                click.echo(" " * 19 + printable(each.command))
    sys.exit(0 if is_well else 1)
