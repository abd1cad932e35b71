import click

from remit.cli.common import json_option, print_json
from remit.cli.layout import say
from remit.schemas.errors import RemitError
from remit.storage.blobs import Blobs
from remit.streams import log
from remit.streams.checks import blob_store
from remit.streams.kafka import topics
from remit.streams.settings import Settings


@click.command("adopt-blobs")
@click.option(
    "--write-off-keys",
    "writes_off",
    is_flag=True,
    help="Go on without the missing keys. Their sessions read as erased, and stop.",
)
@json_option
def command(writes_off: bool, as_json: bool) -> None:
    """Declare that REMIT_BLOBS is this namespace's blob store, though no role can prove it.

    It is for a store that was lost or replaced, or that has lost keys. First put back all that
    you can from backups. A store that is only away, or was copied whole, does not need it.
    """
    settings = Settings.load()
    blobs, numbers = Blobs(settings.blobs_url), list(range(topics.partitions_in_use(settings)))
    ends = log.ends(settings, "events", numbers)
    batches = log.read(settings, "events", dict.fromkeys(numbers, 0), ends)
    missing = blob_store.missing_keys(blobs, (record for batch in batches for record in batch))
    if missing and not writes_off:
        raise RemitError(
            f"Nothing was changed: {blobs.location} lacks {len(missing):,} of the keys that the "
            "log uses. Check REMIT_BLOBS. If they are lost for good, pass --write-off-keys."
        )
    blob_store.write_off_keys(blobs, missing)
    blob_store.mark(settings)
    if as_json:
        print_json({"location": blobs.location, "written_off": missing})
        return
    say(f"{blobs.location} is now the blob store of {settings.namespace}.")
    if missing:
        say(f"Keys written off: {len(missing):,}. One that is put back will work again.")
