from pathlib import Path

import click

from remit.cli.common import human_verb, print_json
from remit.cli.layout import say
from remit.cli.progress import progress_bar
from remit.insight.audit.export_folder import Export
from remit.insight.audit.restoring import restore
from remit.streams.settings import Settings


@click.command("restore")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--partitions",
    type=click.IntRange(1, 4096),
    help="Spread the sessions over this many: a multiple of the export's count.",
)
@human_verb
async def command(folder: Path, partitions: int | None, human: str | None, as_json: bool) -> None:
    """Put an export into a cluster that lacks its topics, and leave it halted.

    It takes the old REMIT_ROOT_SECRET and an operator's key. A write that was open at the export
    is looked for at its receiver before it is sent.
    """
    export = Export(folder)
    with progress_bar("Restoring") as progress:
        restored = await restore(export, Settings.load(), human, progress, partitions)
    if as_json:
        writes = [op._asdict() for op in restored.open_writes]
        about = {"namespace": export.namespace, "has_keys": export.manifest.has_keys}
        print_json(about | {"decisions": restored.decisions, "open_writes": writes})
        return
    say(f"Restored {restored.decisions:,} decisions to {export.namespace}, which is halted.")
    if partitions not in (None, export.partitions):
        say(f"It now has {partitions} partitions. Keep the export: older seals prove only that.")
    if not export.manifest.has_keys:
        say("The export has no erasure keys. Only those already in REMIT_BLOBS will work.")
    if restored.keys_written_off:
        say(
            f"Keys that REMIT_BLOBS lacks: {restored.keys_written_off:,}. Their sessions read as "
            "erased, and their calls will be denied, unless you put the keys back before resuming."
        )
    if restored.open_writes:
        say("These writes were open, and count as in doubt:")
    for op in restored.open_writes:
        say(str(op), lead="  ")
    say("This log knows nothing of work begun after the export, and would do it again.")
    say("Stop the old cluster, account for that work, then: remit resume")
