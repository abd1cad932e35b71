"""The chart's commands, settings and probes, run as local processes on real Kafka and Redis."""

import asyncio
import json
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.cluster import fresh_settings
from tests.deploy.agent import CALLS
from tests.deploy.chart import pods, queries
from tests.deploy.node import call_as_an_agent, installed


async def test_the_rendered_pods_serve_an_agent_and_give_every_metric_that_is_watched(
    kafka, redis_url, tmp_path
):
    settings = fresh_settings(kafka, redis_url, tmp_path / "home", partitions=4, dev=False)
    async with installed(settings, tmp_path) as node:
        assert "Applied till" in node.applied
        await call_as_an_agent(node)
        bearer = {"Authorization": f"Bearer {node.secrets['agent']['REMIT_KEY']}"}
        ticket = await node.get("remit-http-0", "http", "/v1/sessions/ticket-0", headers=bearer)
        assert ticket.json()["agent"] == "clerk"
        jobs = pods(node.objects)
        checkup, _ = await asyncio.gather(*(node.run(it, jobs[it]) for it in ("doctor", "seals")))
        pages = [(await node.get(name, "monitor", "/metrics")).text for name in node.roles]

    paid = (tmp_path / "remit-outbox-0-tmp/paid").read_text().split()
    assert paid == [str(number) for number in range(CALLS)]
    assert len(re.findall(r"^ok +direct route", checkup, re.MULTILINE)) == 2, checkup
    assert json.loads((tmp_path / "seals/seals.json").read_text())[0]["size"] > 0

    families = [family for page in pages for family in text_string_to_metric_families(page)]
    samples = [sample for family in families for sample in family.samples]
    labels = {label for sample in samples for label in sample.labels} | {"job"}
    alerts, panels = queries()
    asked = " ".join([*alerts.values(), *panels])
    assert set(re.findall(r"\b(?:remit|process)_\w+", asked)) <= {each.name for each in samples}
    grouped = ", ".join(re.findall(r"by \((.*?)\)", asked)).split(", ")
    assert {*grouped, *re.findall(r'(\w+)=~?"', asked)} <= labels
