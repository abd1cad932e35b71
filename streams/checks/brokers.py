"""Whether the brokers keep the promises on which answering before a commit depends."""

import logging
from collections.abc import Mapping

from confluent_kafka import KafkaException

from remit.schemas.errors import RemitError
from remit.streams.checks.findings import Finding
from remit.streams.checks.probe import probe
from remit.streams.kafka import topics
from remit.streams.kafka.admin import Admin, Cluster
from remit.streams.settings import Settings

_log = logging.getLogger("remit")

VERIFICATION = "transaction.partition.verification.enable"
_PROBE = "remit doctor --probe"


def check_brokers(settings: Settings, *, is_probed: bool = False) -> list[Finding]:
    """A probe that passed has shown what a hosted broker may not say. A `false` still fails."""
    try:
        configs = Admin(settings).broker_configs()
    except KafkaException:
        what = f"This Kafka user may not see whether the brokers have {VERIFICATION}."
        mend = f"Allow it DescribeConfigs on the cluster, or run: {_PROBE}"
        return [] if is_probed else [Finding("transactions", "warn", what, mend)]
    shown = {VERIFICATION: "true"} if is_probed else {}
    return [verification({id: shown | config for id, config in configs.items()})]


def verification(configs: Mapping[int, Mapping[str, str]]) -> Finding:
    """Without it, a broker may take a deposed owner's append, and that owner would act on it."""
    if off := [str(id) for id, config in configs.items() if config.get(VERIFICATION) != "true"]:
        what = f"Broker {', '.join(off)} could accept a decision from a decider that was replaced."
        mend = f"Set {VERIFICATION}=true on every broker. It came with Kafka 3.6."
        if any(VERIFICATION not in config for config in configs.values()):
            mend += f" If a hosted broker hides it, run: {_PROBE}"
        return Finding("transactions", "fail", what, mend)
    return Finding("transactions", "ok", "Each broker checks that an append's transaction is open.")


def known_unfit(cluster: Cluster, settings: Settings) -> list[Finding]:
    if cluster.product != "Redpanda":
        return []
    what = (
        f"The broker at {settings.bootstrap} is Redpanda, which gives the start of a transaction "
        "an offset, so no decision would land where its decider expects."
    )
    return [Finding("offsets", "fail", what, "Use Apache Kafka 3.6 or later.")]


def begin_namespace(settings: Settings) -> None:
    """Make whichever topics are missing, but begin no ledger on a cluster that fails the probe."""
    try:
        topics.describe(settings)
        return
    except topics.NotApplied:
        found = known_unfit(Admin(settings).cluster(), settings)
    found = found or ([] if settings.dev else probe(settings))
    for each in found:
        if each.level == "fail":
            raise RemitError(f"Not making the topics. {each.found} {each.mend}")
        if each.level == "warn":
            _log.warning("%s %s", each.found, each.mend)
    topics.create(settings)
