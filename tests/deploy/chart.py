"""The Helm chart, rendered by Helm itself."""

import json
import re
import subprocess

import yaml

from remit.infra.programs import conda_program
from tests.cluster import ROOT

CHART = ROOT / "infra/helm/remit"
PAGE = (ROOT / "docs/kubernetes.md").read_text()
LEAST = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
A_PEER = {"ipBlock": {"cidr": "10.8.0.0/16"}}
EVERYTHING = {
    "blobs": {"url": "", "claim": "blobs"},
    "all": {
        "env": {"REMIT_HTTP_RATE": 1_000_000, "REMIT_KAFKA_TLS": True},
        "volumes": [{"name": "kafka-ca", "configMap": {"name": "kafka-ca"}}],
        "volumeMounts": [{"name": "kafka-ca", "mountPath": "/etc/kafka-ca"}],
        "egress": [{"to": [A_PEER]}],
        "labels": {"team": "payments"},
        "annotations": {"note": "a: b"},
        "pod": {"serviceAccountName": "remit", "nodeSelector": {"pool": "steady"}},
    },
    "decider": {"replicas": 3, "storage": {"className": "fast"}},
    "outbox": {"callbacks": True, "egress": [{"ports": [{"port": 443}]}]},
    "archiver": {"replicas": 1},
    "apply": {"acceptLosses": ["refund"]},
    "doctor": {"strict": True},
    "seals": {"claim": "seals"},
    "direct": {"domain": "remit.example.com", "loadBalancers": {"enabled": True}},
    "networkPolicy": {"callbacks": [A_PEER]},
    "grafana": {"enabled": True},
}


def helm(*words, values, env=None):
    command = [conda_program("kubernetes-helm", "helm"), *words, "--values", "-"]
    given = json.dumps(LEAST | {"direct": {}} | values)
    return subprocess.run(command, input=given, env=env, capture_output=True, text=True)


def template(**values):
    return helm("template", "remit", CHART, "--namespace", "pay", values=values)


def render(**values):
    """Each object, by its kind and name."""
    result = template(**values)
    assert result.returncode == 0, result.stderr
    found = filter(None, yaml.safe_load_all(result.stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def pods(objects):
    """Each workload's pod template, by its component."""
    specs = [each["spec"] for each in objects.values() if "spec" in each]
    specs = [each["jobTemplate"]["spec"] if "jobTemplate" in each else each for each in specs]
    templates = [each["template"] for each in specs if "template" in each]
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each for each in templates}


def queries():
    """The PromQL of each alert and each panel."""
    rules = yaml.safe_load((CHART / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]
    panels = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]
    drawn = [target["expr"] for panel in panels for target in panel["targets"]]
    return {rule["alert"]: rule["expr"] for rule in rules}, drawn
