from pathlib import Path

import click
import msgspec

from remit.cli.common import json_option, print_json
from remit.cli.layout import conclude, say
from remit.cli.progress import progress_bar
from remit.insight.audit.export_folder import Export, write_export
from remit.insight.audit.exporting import bundle_of, latest_seals, why_unrestorable
from remit.insight.audit.sources import Cluster
from remit.kernel.partition.ports import wall_clock
from remit.schemas.errors import Refusal, RemitError
from remit.storage.seals import dump_seals
from remit.streams.checks.root_secret import prove_root_secret
from remit.streams.settings import Settings

_WITH_KEYS = (
    "It holds every erasure key, so a later `remit erase` does not reach it, and will say so. "
    "Delete it when its time is up."
)
_WITHOUT_KEYS = (
    "It holds no erasure keys. Restored beside another blob store, sessions with a subject read "
    "as erased, and secret arguments cannot be opened. To include them: --with-keys"
)
_UNSIGNED = "Its signatures were not checked, as a restore will: that takes REMIT_ROOT_SECRET."


@click.command("export")
@click.argument("session", required=False)
@click.option("--all", "whole", is_flag=True, help="The namespace, as a folder to restore from.")
@click.option("--with-keys", is_flag=True, help="With --all: copy the erasure keys too.")
@click.option("--seals", is_flag=True, help="Each partition's latest seal, to keep elsewhere.")
@click.option("--public-key", is_flag=True, help="The key that seals are checked with.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Where to write. It must be new."
)
@json_option
def command(
    session: str | None,
    whole: bool,
    with_keys: bool,
    seals: bool,
    public_key: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Write SESSION as a bundle that `remit verify` checks offline, or what an option names.

    With no --output, a bundle, seals or key is printed.
    """
    if sum(map(bool, (session, whole, seals, public_key))) != 1:
        raise click.UsageError("Give one of SESSION, --all, --seals and --public-key.")
    if (whole and not output) or (with_keys and not whole):
        raise click.UsageError("Write a namespace with: --all --output FOLDER [--with-keys]")
    settings = Settings.load()
    try:
        if whole and output:
            _namespace(settings, output, with_keys, as_json)
        elif public_key and as_json and not output:
            print_json({"public_key": settings.sealing_key().public})
        else:
            _deliver(_contents(settings, session, seals), output, as_json)
    except OSError as error:
        raise RemitError(f"Cannot export: {error}") from None


def _contents(settings: Settings, session: str | None, seals: bool) -> bytes:
    if session:
        return bundle_of(settings, session)
    if not seals:
        return settings.sealing_key().public.encode() + b"\n"
    if latest := latest_seals(settings):
        return dump_seals(latest)
    raise RemitError("There are no seals yet. Check that a decider has run, and REMIT_BLOBS.")


def _deliver(data: bytes, output: Path | None, as_json: bool) -> None:
    if output is None:
        click.echo(data, nl=False)
        return
    with output.open("xb") as file:
        file.write(data)
    conclude(as_json, {"output": str(output), "bytes": len(data)}, f"Wrote {output}.")


def _namespace(settings: Settings, folder: Path, with_keys: bool, as_json: bool) -> None:
    if settings.root_secret:
        prove_root_secret(settings)
    now_ms = wall_clock()  # before the reading: whatever the export lacks happened after this
    manifest = write_export(Cluster(settings), folder, now_ms, with_keys=with_keys)
    with progress_bar("Verifying") as progress:
        fault = why_unrestorable(Export(folder), settings, progress)
    if fault:  # the folder stays, since a copy of a damaged ledger is evidence
        verb = "repair" if fault.code == Refusal.BAD_SIGNATURE else "verify"
        raise RemitError(
            f"{folder} is no backup: `remit restore` would refuse it, for {fault}. "
            f"See: remit {verb}"
        )
    warning = _WITH_KEYS if with_keys else _WITHOUT_KEYS
    if settings.root_secret is None:
        warning = f"{_UNSIGNED} {warning}"
    if as_json:
        print_json({"output": str(folder), "warning": warning} | msgspec.to_builtins(manifest))
    else:
        say(f"Wrote {settings.namespace} to {folder}.")
        say(warning)
