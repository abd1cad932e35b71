import dataclasses
import sys
from pathlib import Path

import click

from remit.cli.common import json_option, print_json
from remit.cli.layout import moment, pairs, say, table
from remit.cli.progress import progress_bar
from remit.insight.audit import bundle
from remit.insight.audit.export_folder import Export
from remit.insight.audit.faults import Report
from remit.insight.audit.passkeys import SignedApproval, signed_in_bundle, signed_in_log
from remit.insight.audit.sources import Cluster, Source
from remit.insight.audit.verifying import Trust, verify
from remit.policy.control.passkeys import from_text
from remit.schemas.errors import Refusal, RemitError, explain_os_error
from remit.schemas.passkeys import Passkey
from remit.storage.seals import checked_public_key, parse_seals
from remit.streams.settings import Settings


@click.command("verify")
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--key", "keys", multiple=True, metavar="KEY", help="A public key to trust. Repeats.")
@click.option(
    "--seal",
    "seal_files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Seals that you kept: prove that the log only grew since. Repeats.",
)
@click.option(
    "--passkey",
    "public_keys",
    multiple=True,
    metavar="KEY",
    help="A person's public key: list the approvals that their passkey signed. Repeats.",
)
@json_option
def command(
    path: Path | None,
    keys: tuple[str, ...],
    seal_files: tuple[Path, ...],
    public_keys: tuple[str, ...],
    as_json: bool,
) -> None:
    """Check the log, or the bundle or exported folder at PATH, which takes no cluster.

    It checks chains, signatures, seals, payloads, artifacts and the ledger's invariants, names the
    first bad record of each partition, and says what it cannot check. A fault exits with 1.
    """
    passkeys, signed = list(map(from_text, public_keys)), list[SignedApproval]()
    pinned = [checked_public_key(key) for key in keys]
    kept = [seal for file in seal_files for seal in parse_seals(_read(file), str(file))]
    if path and not path.is_dir():
        read = bundle.read_bundle(_read(path))
        settings = Settings.load().model_copy(update={"namespace": read.seal.namespace})
        if not (signers := Trust.of(settings, pinned, kept).signers):
            raise RemitError(
                "A bundle is checked against a key that you trust. Ask its operator for the output "
                "of `remit export --public-key`, and pass that as --key."
            )
        report = bundle.verify_bundle(read, signers)
        if passkeys and not report.faults:
            signed = signed_in_bundle(read, passkeys, report)
        if kept:
            report.cannot("Growth since your seals: that takes the whole log, not a bundle.")
    else:
        source: Source = Export(path) if path else Cluster(Settings.load())
        trust = Trust.of(Settings.load(namespace=source.namespace), pinned, kept)
        with progress_bar("Verifying") as progress:
            report = verify(source, trust, progress)
        if passkeys and not report.faults:
            signed = signed_in_log(source, passkeys, report)
    if as_json:
        listed = {"signed": list(map(dataclasses.asdict, signed))} if passkeys else {}
        print_json({"ok": not report.faults} | dataclasses.asdict(report) | listed)
    else:
        _print(report, passkeys, signed)
    sys.exit(1 if report.faults else 0)


def _read(path: Path) -> bytes:
    with explain_os_error(f"Cannot read {path}"), path.open("rb") as file:
        return file.read(bundle.MAX_BYTES + 1)


def _print_signed(passkey: Passkey, signed: list[SignedApproval]) -> None:
    count = f"{len(signed):,} approval{'s' * (len(signed) != 1)}"
    say(f"Passkey {passkey.id} signed {count}{':' if signed else ' here.'}")
    for it in signed:
        what = "arguments that cannot be read here" if it.args is None else pairs(it.args)
        later = " The arguments were changed afterwards." * it.changed_later
        when = f"The log has it from {it.by} in {it.session}, on {moment(it.at_ms)}."
        say(f"{it.tool}, over a salted digest of {what}. {when}{later}", lead=f"  {it.key[:8]}  ")


def _print(report: Report, passkeys: list[Passkey], signed: list[SignedApproval]) -> None:
    say(f"{'FAILED' if report.faults else 'Verified'}: {report.namespace}")
    for fault in report.faults:
        say(str(fault), lead="  ")
    if any(fault.code == Refusal.BAD_SIGNATURE for fault in report.faults):
        say("Check REMIT_ROOT_SECRET, and after a rotation REMIT_OLD_ROOT_SECRETS.")
        say("If a decider has run with a wrong one, see: remit repair")
    if report.faults:
        return
    counts = {
        "decisions": report.decisions,
        "under a trusted seal": report.sealed,
        "unchanged since your seals": report.grew_from or None,
        "control records under a trusted seal": report.control_sealed or None,
        "deleted by retention": report.deleted or None,
        "sessions": report.sessions,
        "effects, each claimed and committed once": report.effects,
        "artifacts": report.artifacts,
    }
    table(((f"{n:,}", what) for what, n in counts.items() if n is not None), indent=2)
    for passkey in passkeys:
        _print_signed(passkey, [it for it in signed if it.passkey == passkey.id])
    for repair in report.repairs:
        say(f"Repaired by {repair.by} on {moment(repair.at_ms)}: {repair.reason}")
        if repair.decisions:
            what = f"{repair.decisions:,} decisions in {len(repair.sessions):,} sessions"
            say(f"Pardoned {what}, which were signed under another secret.", lead="  - ")
        for key in repair.seal_keys:
            say(f"Set aside the seals of {key}.", lead="  - ")
    if report.unchecked:
        say("Not checked:")
    for each in report.unchecked:
        say(each, lead="  - ")
