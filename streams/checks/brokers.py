"""The broker's setting on which answering before a commit depends."""

from collections.abc import Mapping

from confluent_kafka import KafkaException

from remit.streams.checks.findings import Finding
from remit.streams.kafka.admin import Admin
from remit.streams.settings import Settings

VERIFICATION = "transaction.partition.verification.enable"


def check_brokers(settings: Settings) -> list[Finding]:
    try:
        return [verification(Admin(settings).broker_configs())]
    except KafkaException:
        what = f"This Kafka user may not see whether the brokers have {VERIFICATION}."
        return [Finding("transactions", "warn", what, "Allow it DescribeConfigs on the cluster.")]


def verification(configs: Mapping[int, Mapping[str, str]]) -> Finding:
    """Without it, a broker may take a deposed owner's append, and that owner would act on it."""
    if off := [str(id) for id, config in configs.items() if config.get(VERIFICATION) != "true"]:
        what = f"Broker {', '.join(off)} could accept a decision from a decider that was replaced."
        mend = f"Set {VERIFICATION}=true on every broker. It came with Kafka 3.6."
        return Finding("transactions", "fail", what, mend)
    return Finding("transactions", "ok", "Each broker checks that an append's transaction is open.")
