import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from remit.cli.common import as_option, json_option, print_json
from remit.cli.layout import moment, say, table
from remit.insight.audit import repairing
from remit.insight.audit.export_folder import Export, write_export
from remit.insight.audit.missigned import Survey, survey_marks
from remit.insight.audit.sources import Cluster, Source
from remit.insight.audit.verifying import Trust, verify
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.root_secrets import last_in_force
from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError
from remit.storage.blobs import Blobs
from remit.storage.seals import checked_public_key
from remit.streams.checks.root_secret import prove_root_secret
from remit.streams.link.kafka_bus import KafkaBus
from remit.streams.settings import Settings

_SHOWN = 20


@click.command("repair")
@click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--accept", "reason", metavar="REASON", help="Record the pardon, and why.")
@click.option(
    "--seal-key",
    "seal_keys",
    multiple=True,
    metavar="KEY",
    help="With --accept: set aside the seals of this mistaken key. Repeats.",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="With FOLDER: the new one.")
@as_option
@json_option
def command(
    folder: Path | None,
    reason: str | None,
    seal_keys: tuple[str, ...],
    output: Path | None,
    human: str | None,
    as_json: bool,
) -> None:
    """List what a decider wrote under a mistyped secret, in the log or in the export FOLDER.

    With --accept, pardon those decisions if every one is harmless. That takes the true
    REMIT_ROOT_SECRET and an admin's key, but no decider. Any that is not harmless exits with 1.
    """
    if reason is not None and not 0 < len(reason.strip()) <= repairing.MAX_REASON_CHARS:
        raise click.UsageError(f"Give a reason, in up to {repairing.MAX_REASON_CHARS} characters.")
    if bool(output) != bool(folder and reason):
        raise click.UsageError("Repair an export with: FOLDER --accept REASON --output NEW_FOLDER")
    if seal_keys and not reason:
        raise click.UsageError("--seal-key goes with --accept.")
    if folder:
        source: Source = Export(folder)
        settings = Settings.load(namespace=source.namespace)
    else:
        prove_root_secret(settings := Settings.load())
        source = Cluster(settings)
    survey, trust = survey_marks(source, settings.keyring(), wall_clock()), Trust.of(settings)
    strange = {seal.key for seal in source.seals} - trust.signers
    keys = sorted({checked_public_key(key) for key in seal_keys})
    if unfit := set(keys) - strange:
        raise RemitError(f"{min(unfit)} is this namespace's own key, or has sealed nothing.")

    by = None
    if reason and not survey.objections and (survey.marks or keys):
        by = _pardon(source, settings, survey, keys, human, reason.strip(), output)
        strange -= set(keys)
    if as_json:
        found = {"marks": len(survey.marks), "effects": survey.effects, "pardoned_by": by}
        objections = msgspec.to_builtins(survey.objections)
        print_json(found | {"objections": objections, "other_seal_keys": sorted(strange)})
    else:
        _print(survey, by, keys, output)
        _print_seal_keys(source, sorted(strange))
    sys.exit(1 if survey.objections else 0)


def _pardon(
    source: Source,
    settings: Settings,
    survey: Survey,
    keys: Sequence[str],
    human: str | None,
    reason: str,
    output: Path | None,
) -> str:
    now_ms = wall_clock()
    by = repairing.pardoning_admin(source, settings, human, now_ms)
    in_force = last_in_force(source.records("control", 0), settings.keyring())
    records = repairing.pardon_records(survey, keys, in_force, by, reason, now_ms)
    amended, blobs = repairing.Amended(source, records), source.blobs
    # With the mistaken seals too: one that shows a cut in the log must not be set aside.
    if faults := verify(amended, Trust.of(settings)).faults:
        raise RemitError(f"Nothing was recorded, since the ledger has another fault: {faults[0]}")
    if isinstance(source, Export) and output:
        write_export(amended, output, source.manifest.at_ms, with_keys=source.manifest.has_keys)
        blobs = Blobs(output / "blobs")
    else:
        asyncio.run(_publish(settings, records))
    if keys and blobs:
        repairing.set_seals_aside(blobs, source.namespace, keys, now_ms)
    return by


async def _publish(settings: Settings, records: Sequence[Record]) -> None:
    async with KafkaBus(settings) as bus:
        for record in records:
            await bus.publish_control(record)


def _print(survey: Survey, by: str | None, keys: Sequence[str], output: Path | None) -> None:
    if survey.objections:
        say("Nothing can be pardoned. These records cannot be shown to be harmless:")
        for fault in survey.objections[:_SHOWN]:
            say(str(fault), lead="  ")
        _say_how_many_more(len(survey.objections))
        say("Find out who wrote them, and restore an export from before.")
        return
    if survey.marks:
        say(f"{len(survey.marks):,} decisions were signed under another secret. All are harmless:")
        table(((f"{n:,}", what) for what, n in survey.effects.most_common(_SHOWN)), indent=2)
        _say_how_many_more(len(survey.effects))
    else:
        say("Every decision is signed under this root secret, or already pardoned.")
    if by:
        say(f"Recorded as {by}{f' in {output}' if output else ''}.")
        for key in keys:
            say(f"Set aside the seals of {key}.")
    if survey.marks and not by:
        say("Stop the decider that wrote them, then: remit repair --accept REASON")
    elif survey.marks and not output:
        say("Restart any decider or subscriber that has stopped.")


def _say_how_many_more(count: int) -> None:
    if count > _SHOWN:
        say(f"and {count - _SHOWN:,} more, which --json lists", lead="  ")


def _print_seal_keys(source: Source, keys: Sequence[str]) -> None:
    if keys:
        say("Other keys have sealed this log. If one was a mistake, pass it as --seal-key:")
    for key in keys:
        times = sorted(seal.at_ms for seal in source.seals if seal.key == key)
        click.echo(f"  {key}\n    from {moment(times[0])} to {moment(times[-1])}")
