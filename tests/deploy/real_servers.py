"""The chart before a real API server, and its queries before a real Prometheus: `make kubernetes`.

Both come from conda-forge, listen on loopback, and last for one test. Your kubeconfig is not read.
"""

import json
import os
import re
import secrets
import ssl
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import trustme
import yaml

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import Child
from remit.infra.programs import conda_program
from tests.cluster import eventually, fresh_settings
from tests.deploy.chart import CHART, EVERYTHING, PAGE, helm, queries, render, template
from tests.deploy.node import call_as_an_agent, installed


def started(stack, folder, package, program, flags):
    command = [conda_program(package, program), *(f"--{it}={flags[it]}" for it in flags)]
    stack.callback((child := Child(program, command, folder)).kill)
    child.start()
    return child


@pytest.fixture
def cluster(tmp_path):
    """The environment in which Helm and kubectl reach it."""
    ports = remembered_ports(tmp_path, ["etcd", "peer", "api"])
    etcd, peer = (f"http://{LOOPBACK}:{ports[name]}" for name in ("etcd", "peer"))
    server, token, authority = (
        f"https://{LOOPBACK}:{ports['api']}",
        secrets.token_hex(),
        trustme.CA(),
    )
    issued = authority.issue_cert(LOOPBACK)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.crt")
    issued.cert_chain_pems[0].write_to_path(cert := tmp_path / "tls.crt")
    issued.private_key_pem.write_to_path(key := tmp_path / "tls.key")
    (tokens := tmp_path / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    config = {
        "clusters": [
            {"name": "t", "cluster": {"server": server, "certificate-authority": str(ca)}}
        ],
        "users": [{"name": "t", "user": {"token": token}}],
        "contexts": [{"name": "t", "context": {"cluster": "t", "user": "t", "namespace": "pay"}}],
        "current-context": "t",
    }
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))
    etcd_flags = {"data-dir": tmp_path / "etcd", "initial-cluster": f"default={peer}"}
    etcd_flags |= {"listen-client-urls": etcd, "advertise-client-urls": etcd}
    etcd_flags |= {"listen-peer-urls": peer, "initial-advertise-peer-urls": peer}
    api_flags = {
        "etcd-servers": etcd,
        "bind-address": LOOPBACK,
        "advertise-address": LOOPBACK,
        "endpoint-reconciler-type": "none",
        "secure-port": ports["api"],
        "tls-cert-file": cert,
        "tls-private-key-file": key,
        "token-auth-file": tokens,
        "authorization-mode": "RBAC",
        "service-account-issuer": server,
        "service-account-key-file": cert,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/24",
    }

    def is_ready():
        with suppress(httpx.TransportError):
            trust = ssl.create_default_context(cafile=ca)
            return httpx.get(f"{server}/readyz", verify=trust, trust_env=False).is_success

    with ExitStack() as stack:
        started(stack, tmp_path, "etcd", "etcd", etcd_flags)
        api = started(stack, tmp_path, "kubernetes-server", "kube-apiserver", api_flags)
        api.wait_until(is_ready)
        yield {"KUBECONFIG": str(kubeconfig), "HOME": str(tmp_path)}


def test_an_api_server_takes_an_install_an_upgrade_and_a_rollback(cluster):
    def kubectl(*words, given=None):
        command = [conda_program("kubernetes-client", "kubectl"), "--warnings-as-errors", *words]
        return subprocess.run(command, input=given, env=cluster, capture_output=True, text=True)

    def succeeds(result):
        assert result.returncode == 0, result.stderr
        return result.stdout

    def check(manifests):
        return kubectl("create", "--dry-run=server", "--validate=strict", "-f-", given=manifests)

    succeeds(kubectl("create", "namespace", "pay"))
    succeeds(kubectl("label", "namespace", "pay", "pod-security.kubernetes.io/warn=restricted"))
    for values in ({}, EVERYTHING, {"direct": {"enabled": False}}):
        succeeds(check(manifests := succeeds(template(**values))))
    assert "unknown field" in check(manifests.replace("periodSeconds", "period")).stderr
    assert "PodSecurity" in check(manifests.replace("NonRoot: true", "NonRoot: false")).stderr

    # With no node the apply job would never end, so it is left to the dry runs above.
    release = ("upgrade", "--install", "--no-hooks", "remit", CHART)
    print(succeeds(helm(*release, values={}, env=cluster)))
    changed = EVERYTHING | {"image": "registry.example.com/shop:2", "decider": {"replicas": 3}}
    succeeds(helm(*release, values=changed, env=cluster))
    assert "shop:2" in succeeds(kubectl("get", "statefulset", "remit-decider", "-o", "wide"))
    rollback = [conda_program("kubernetes-helm", "helm"), "rollback", "--no-hooks", "remit"]
    succeeds(subprocess.run(rollback, env=cluster, capture_output=True, text=True))
    assert "shop:2" not in succeeds(kubectl("get", "statefulset", "remit-decider", "-o", "wide"))


def test_the_page_makes_every_secret_that_a_pod_names(cluster, kafka):
    (script,) = re.findall(r"```sh\n(export .*?)```", PAGE, re.DOTALL)
    script = script.replace("kafka.internal:9092", kafka)
    script = script.replace("=shop", f"=t{secrets.token_hex(6)}")
    kubectl = conda_program("kubernetes-client", "kubectl")
    env = cluster | {"PATH": f"{kubectl.parent}:{Path(sys.executable).parent}:{os.defpath}"}
    env["REMIT_UNSAFE_NO_FSYNC"] = "true"
    whole = f"kubectl create namespace pay\n{script}kubectl get secrets -o json > made.json"
    subprocess.run(["bash", "-ec", whole], env=env, cwd=env["HOME"], check=True)
    made = json.loads(Path(env["HOME"], "made.json").read_text())["items"]
    named = set(re.findall(r"'secretRef': {'name': '(.*?)'", str(render())))
    assert {each["metadata"]["name"] for each in made if all(each["data"].values())} == named


async def test_prometheus_draws_every_panel_and_alerts_only_when_roles_are_gone(
    kafka, redis_url, tmp_path
):
    settings = fresh_settings(kafka, redis_url, tmp_path / "home", partitions=4, dev=False)
    address = f"{LOOPBACK}:{remembered_ports(tmp_path, ['prometheus'])['prometheus']}"
    rules = render(prometheus={"enabled": True})["PrometheusRule", "remit-alerts"]["spec"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    panels = [
        it.replace("$job", "pay/remit").replace("$__rate_interval", "5m") for it in queries()[1]
    ]

    async def answer(query):
        with suppress(httpx.ConnectError):
            said = await http.get(f"http://{address}/api/v1/query", params={"query": query})
            assert said.status_code in (200, 503), said.text
            return said.is_success and said.json()["data"]["result"]
        return prometheus.check()

    async def come_to(*names):
        async def is_so():
            return {it["metric"]["alertname"] for it in await answer("ALERTS")} == set(names)

        await eventually(is_so)

    async with installed(settings, tmp_path) as node, httpx.AsyncClient(trust_env=False) as http:
        await call_as_an_agent(node)
        targets = [{"targets": [f"{node.address(name)}:8703" for name in node.roles]}]
        config = {
            "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "pay/remit", "static_configs": targets}],
        }
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = {"config.file": tmp_path / "prometheus.yml", "web.listen-address": address}
        flags["storage.tsdb.path"] = tmp_path / "tsdb"
        prometheus = started(node.stack, tmp_path, "prometheus", "prometheus", flags)
        for query in panels:
            await eventually(lambda query=query: answer(query))
        await come_to()
        groups = (await http.get(f"http://{address}/api/v1/rules")).json()["data"]["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
        for name in node.roles:
            node.running[name][0].kill()
        await come_to(
            "RemitPartitionsUnserved", "RemitNoWorker", "RemitNoProjector", "RemitProcessDown"
        )
