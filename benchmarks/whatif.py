"""Govern the recorded retail runs on a local Kafka, then replay them under two policies.

python -m benchmarks.whatif
"""

import asyncio
import os
import sys
import time
from pathlib import Path

import remit
from examples.shop.app import app
from examples.shop.recorded import Corpus, load_corpus
from examples.shop.replaying import replay
from examples.shop.stage import staged
from remit.insight.trust import Trust
from remit.streams.settings import Settings


async def govern(settings: Settings, corpus: Corpus) -> None:
    async with remit.connect(settings) as client:
        await replay(client, corpus)


def main() -> None:
    corpus = load_corpus()
    with staged(("decider", "outbox"), Path(os.environ["REMIT_CORPUS"])) as stage:
        asyncio.run(govern(stage.dev.settings, corpus))
        trust, began_s = Trust(stage.dev.settings, fresh_s=None), time.monotonic()
        trust.catch_up()
        print(f"Indexed {len(corpus.runs)} runs in {time.monotonic() - began_s:.1f} s")
        found = []
        for file in (app.policy_path, app.policy_path.with_name("look-again.cedar")):
            began_s, it = time.monotonic(), trust.whatif(file.read_text(encoding="utf-8"))
            found.append((it.changed_calls, len(it.divergences)))
            print(
                f"{file.name}: of {it.calls:,} calls, {it.changed_calls} change, in "
                f"{len(it.divergences)} runs; approvals {it.approvals_before} -> "
                f"{it.approvals_after} ({time.monotonic() - began_s:.1f} s)"
            )
            for change in it.changes:
                print(f"  {change.before} -> {change.after} by {change.rule}: {len(change.calls)}")
    if found != [(0, 0), (22, 17)]:
        sys.exit("Expected no change, and then 22 calls in 17 runs.")


if __name__ == "__main__":
    main()
