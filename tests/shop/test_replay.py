"""The 215 recorded runs through Kafka, policy, approvals and the outbox."""

import asyncio
import os
import subprocess
import sys
from dataclasses import asdict

import pytest

import remit
from examples.shop.app import app
from examples.shop.recorded import load_corpus
from examples.shop.stage import serving_shop
from examples.shop.tally import PASSES, tally
from remit.schemas.codec import events_of
from remit.schemas.tasks import RunStarted
from remit.streams import log
from tests.cluster import ROOT, apply, role_process, start_ready

STORES_AND_VERDICTS = {"same_store": 215, "same_verdict": 215, "passed": 149, "denied_by": {}}
EXPECTED = {
    "as-recorded": STORES_AND_VERDICTS
    | {"approvals": 77, "runs_with_approvals": 60, "shop_received": 335, "shop_applied": 289},
    "again": STORES_AND_VERDICTS | {"calls": 1_714, "approvals": 0, "shop_received": 0},
    "unidentified": {
        "denied_by": {"identify-first": 1_116},
        "denied_reads": 781,
        "shop_received": 0,
    },
    "another-customer": {
        "denied_by": {"own-records-only": 1_110},
        "denied_reads": 775,
        "shop_received": 0,
    },
    "without-looking": {"denied_by": {"look-first": 317}, "shop_received": 335 - 317},
}


@pytest.mark.timeout(600)
@pytest.mark.skipif(not os.environ.get("REMIT_CORPUS"), reason="REMIT_CORPUS is not set")
async def test_the_recorded_runs_meet_the_rules_and_get_the_benchmarks_verdicts(settings, tmp_path):
    corpus = load_corpus()
    await apply(app, settings)
    with serving_shop(tmp_path, corpus.catalogue_folder) as url:
        name = "examples.shop.app:app"
        roles = [role_process(name, settings, role, SHOP_URL=url) for role in ("decider", "outbox")]
        try:
            await start_ready(*roles)
            async with remit.connect(settings) as client:
                found = {name: asdict(await tally(client, corpus, url, name)) for name in PASSES}
        finally:
            for role in roles:
                role.kill()
    assert {name: {it: found[name][it] for it in EXPECTED[name]} for name in PASSES} == EXPECTED

    last = corpus.runs[-1]
    first = await asyncio.to_thread(next, log.history(settings, f"replay/as-recorded/{last.id}"))
    [began] = [event for event in events_of(first) if isinstance(event, RunStarted)]
    assert began.labels["model"] == last.model


def test_a_folder_with_no_recorded_runs_is_explained(tmp_path):
    command = [sys.executable, "-m", "examples.shop.replay", "--corpus", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith(f"Error: {tmp_path} needs tau_retail/")
