"""What the chart renders, and what it refuses to."""

import re
import tomllib

import pytest

from remit.streams.settings import Settings
from tests.cluster import ROOT
from tests.deploy.chart import A_PEER, EVERYTHING, pods, queries, render, template

JOBS = {"apply", "doctor", "seals"}


@pytest.fixture(scope="module")
def least():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(**EVERYTHING, prometheus={"enabled": True})


def container(pod):
    return pod["spec"]["containers"][0]


def variables(pod):
    return {each["name"]: each.get("value") for each in container(pod)["env"]}


@pytest.mark.parametrize(
    ("secret", "holders"),
    [
        ("remit-root", {"decider"}),
        ("tls.key", {"decider"}),
        ("remit-worker", {"outbox"}),
        ("remit-http", {"http"}),
        ("remit-admin", {"apply"}),
    ],
)
def test_a_secret_reaches_only_the_pods_that_need_it(least, secret, holders):
    assert {name for name, pod in pods(least).items() if secret in str(pod["spec"])} == holders


def test_each_variable_is_a_setting_and_no_service_adds_its_own(everything):
    known = {f"REMIT_{name.upper()}" for name in Settings.model_fields} | {"POD_NAME", "POD_IP"}
    for pod in pods(everything).values():
        assert variables(pod).keys() <= known
        assert variables(pod)["REMIT_HTTP_RATE"] == "1000000"
        assert pod["spec"]["enableServiceLinks"] is False


def test_each_budget_policy_and_service_selects_the_pods_of_one_workload(everything):
    labels = {name: pod["metadata"]["labels"] for name, pod in pods(everything).items()}
    guarded = {"PodDisruptionBudget": set(), "NetworkPolicy": set(), "Service": set()}
    for (kind, name), each in everything.items():
        if kind in guarded and not name[-1].isdigit():  # those pick one pod, by its name
            selector = each["spec"].get("selector") or each["spec"]["podSelector"]
            wanted = selector.get("matchLabels", selector).items()
            (chosen,) = [name for name, its in labels.items() if wanted <= its.items()]
            guarded[kind].add(chosen)
    assert guarded == {
        "PodDisruptionBudget": labels.keys() - JOBS,
        "NetworkPolicy": labels.keys(),
        "Service": {"decider", "http", "outbox"},
    }


def test_a_port_with_no_peers_is_closed_and_not_open_to_all():
    objects = render(networkPolicy={"direct": [], "http": [], "monitor": [A_PEER]})
    admitted = {
        (name, rule["ports"][0]["port"]): rule["from"]
        for (kind, name), each in objects.items()
        if kind == "NetworkPolicy"
        for rule in each["spec"]["ingress"] or ()
    }
    (own,) = admitted.pop(("remit-decider", 8701))
    assert own["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "remit"
    assert admitted == {(f"remit-{it}", 8703): [A_PEER] for it in pods(objects).keys() - JOBS}


def test_outside_the_cluster_each_decider_has_its_own_balancer_and_name(everything):
    addresses = everything["ConfigMap", "remit-client"]["data"]["REMIT_ADDRESS"].split(",")
    assert len(addresses) == 3
    for number, address in enumerate(addresses):
        service = everything["Service", pod := f"remit-decider-{number}"]
        assert list(service["spec"]["selector"].values()) == [pod]
        assert [f"wss://{it}:8701" for it in service["metadata"]["annotations"].values()] == [
            address
        ]
        told = variables(pods(everything)["decider"])["REMIT_DIRECT_URL"]
        assert told.replace("$(POD_NAME)", pod) == address


def test_without_the_direct_route_no_pod_needs_a_certificate():
    for pod in pods(render(direct={"enabled": False})).values():
        assert "tls" not in str(pod) and variables(pod)["REMIT_DIRECT"] == "false"


def test_a_releases_alerts_read_only_its_own_metrics(everything):
    (endpoint,) = everything["PodMonitor", "remit-metrics"]["spec"]["podMetricsEndpoints"]
    own = f'{{job="{endpoint["relabelings"][0]["replacement"]}"'
    rules = everything["PrometheusRule", "remit-alerts"]["spec"]["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules] == list(queries()[0])
    for rule in rules:
        assert len(re.findall(r"\b(?:remit_\w+|up)\b", rule["expr"])) == rule["expr"].count(own)


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": ""}, "Set `image`"),
        ({"remitNamespace": "a.b"}, "remitNamespace"),
        ({"decider": {"replica": 3}}, "replica"),
        ({"blobs": {}}, "every pod must see the same blob store"),
        ({"blobs": {"url": "/data/blobs"}}, "For a folder, set `blobs.claim`"),
        ({"all": {"env": {"REMIT_ROOT_SECRET": "x"}}}, "REMIT_ROOT_SECRET is a secret"),
        ({"decider": {"env": {"REMIT_DIRECT_URL": "x"}}}, "sets REMIT_DIRECT_URL itself"),
        ({"direct": {"secret": ""}}, "needs TLS"),
        ({"direct": {"loadBalancers": {"enabled": True}}}, "Set `direct.domain`"),
    ],
)
def test_a_value_that_cannot_work_is_refused_by_name(values, complaint):
    result = template(**values)
    assert result.returncode != 0 and complaint in result.stderr


def test_the_image_installs_the_extras_that_a_role_can_need():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    dockerfile = (ROOT / "infra/Dockerfile").read_text()
    installed = set(re.search(r"ARG EXTRAS=(.*)", dockerfile)[1].split(","))
    assert {"mcp", "otel", "postgres", "prove", "s3"} <= installed <= extras.keys()
    assert '"/source[$EXTRAS]"' in dockerfile
