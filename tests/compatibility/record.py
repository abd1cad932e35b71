"""`make release-record`: add this version's schemas, golden log, evidence and surface, for good."""

import asyncio
import json
import logging
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import remit.testing
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.streams.subscriptions import OWN_TYPES
from tests.bank import Bank
from tests.compatibility import archived, evidence, golden, schema_rules, story, surface

RELEASES = Path(__file__).with_name("releases")


async def record(folder):
    """Return the types of Remit's events that the log does not hold."""
    if folder.exists():
        raise FileExistsError(f"{folder} is recorded, and stays as it is. Raise the version first.")
    async with remit.testing.runtime(story.story_app(bank := Bank())) as runtime:
        await story.tell(runtime, bank)
        stored = golden.stored_form(runtime)
        evidence.keep(runtime, folder)
        archived.keep(runtime._log.events, folder / "store")
        decisions = [decode(r.value, Decision) for each in runtime._log.events for r in each]
    with tempfile.TemporaryDirectory() as blobs:
        digests = golden.digests(await golden.observations(stored, blobs))
    for name, value in {
        "schemas": schema_rules.present(),
        "log": stored,
        "digests": digests,
        "surface": surface.present(),
    }.items():
        text = json.dumps(value, indent=1 if name in ("digests", "surface") else None)
        (folder / f"{name}.json").write_text(text + "\n")
    return sorted(OWN_TYPES.keys() - {event.type for each in decisions for event in each.events})


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_bytes())


if __name__ == "__main__":
    sys.path.append(sys.path.pop(0))  # or the folder `agents` would hide OpenAI's package
    logging.disable()  # the story's failures are meant
    release = RELEASES / version("remit")
    try:
        missing = asyncio.run(record(release))
    except FileExistsError as error:
        sys.exit(str(error))
    print(
        f"Recorded {release}, with {len(OWN_TYPES) - len(missing)} of {len(OWN_TYPES)} event types."
    )
    print("Not in the log:", ", ".join(missing) or "none")
