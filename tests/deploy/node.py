"""A stand-in for a Kubernetes node, which runs rendered pods as local processes.

Each has its own loopback address, a read-only root, and its volumes where its spec mounts them.
Host names come from the chart's headless Service. There is no image, and no network policy.
"""

import asyncio
import os
import random
import re
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import httpx
import trustme

from remit.infra.process import Child
from remit.infra.programs import conda_program
from tests.audit.verbs import cli
from tests.cluster import ROOT, eventually
from tests.deploy.chart import pods, render

APP = "tests.deploy.agent:app"


class Node:
    def __init__(self, folder, objects, secrets):
        self.folder, self.objects, self.secrets = folder, objects, secrets
        self.addresses, self.running, self.stack = {}, {}, ExitStack()
        self._net = "127.{}.{}".format(*random.SystemRandom().sample(range(1, 250), 2))
        (deciders,) = [it for (kind, _), it in objects.items() if kind == "StatefulSet"]
        service = objects["Service", deciders["spec"]["serviceName"]]
        assert service["spec"]["clusterIP"] == "None"
        domain = "{name}.{namespace}.svc.cluster.local".format(**service["metadata"])
        names = [f"{deciders['metadata']['name']}-{n}" for n in range(deciders["spec"]["replicas"])]
        hosts = [f"{self.address(name)} {name}.{domain}\n" for name in names]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *hosts]))

    def address(self, pod):
        return self.addresses.setdefault(pod, f"{self._net}.{len(self.addresses) + 1}")

    def start(self, name, template):
        (container,) = template["spec"]["containers"]
        env = self._environment(name, container)
        command = [_expanded(word, env) for word in container["command"]]
        confined = [conda_program("bubblewrap", "bwrap"), "--unshare-user", "--die-with-parent"]
        confined += ["--unshare-uts", "--hostname", name, "--ro-bind", "/", "/", "--dev", "/dev"]
        confined += ["--ro-bind", self.folder / "hosts", "/etc/hosts", "--tmpfs", "/var/lib"]
        volumes = {each["name"]: each for each in template["spec"]["volumes"]}
        for mount in container["volumeMounts"]:
            source = self._volume(name, volumes.get(mount["name"], mount))
            confined += ["--ro-bind" if mount.get("readOnly") else "--bind"]
            confined += [source, mount["mountPath"]]
        for code in (ROOT, sys.prefix, sys.base_prefix):  # which a volume may have covered
            confined += ["--ro-bind", code, code]
        confined += ["--remount-ro", "/var/lib"]
        child = Child(name, confined + command, self.folder / "logs", cwd=ROOT, env=env)
        self.stack.callback(child.kill)
        child.start()
        self.running[name] = child, container
        return child

    async def run(self, name, template):
        """To its end, which must be a success."""
        await asyncio.to_thread((child := self.start(name, template)).finish)
        return child.output()

    async def get(self, name, port, path, **options):
        child, container = self.running[name]
        child.check()
        (number,) = [each["containerPort"] for each in container["ports"] if each["name"] == port]
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:
            return await http.get(f"http://{self.address(name)}:{number}{path}", **options)

    async def passes(self, name, probe):
        async def is_passed():
            with suppress(httpx.ConnectError):
                return (await self.get(name, **self.running[name][1][probe]["httpGet"])).is_success

        await eventually(is_passed, 120)

    def _environment(self, name, container):
        env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTHONPATH": str(ROOT)}
        for source in container["envFrom"]:
            ((kind, named),) = source.items()
            is_secret, it = kind == "secretRef", named["name"]
            env |= self.secrets[it] if is_secret else self.objects["ConfigMap", it]["data"]
        own = self.address(name)
        fields = {"metadata.name": name, "status.podIP": own}
        for each in container["env"]:
            if "valueFrom" in each:
                env[each["name"]] = fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            else:  # every address of a pod is, here, only its own one
                env[each["name"]] = _expanded(each["value"], env).replace("0.0.0.0", own)
        return env

    def _volume(self, pod, volume):
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        folder = self.folder / (claim or f"{pod}-{volume['name']}")
        folder.mkdir(exist_ok=True)
        if secret := volume.get("secret"):
            for item in secret["items"]:
                (folder / item["path"]).write_bytes(self.secrets[secret["secretName"]][item["key"]])
        return folder


def _expanded(text, env):
    return re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], text)


async def _secrets(settings, certificate):
    """As docs/kubernetes.md makes them."""

    async def key(*words):
        return (await cli(settings, "key", *words, "--json"))["token"]

    authority = trustme.CA()
    issued = authority.issue_cert(*certificate["dnsNames"])
    return {
        "remit-servers": {"REMIT_REDIS": settings.redis},
        "remit-root": {"REMIT_ROOT_SECRET": settings.root_secret.get_secret_value()},
        "remit-admin": {"REMIT_KEY": await key("human:deploy", "--role", "admin")},
        "remit-worker": {"REMIT_KEY": await key("system:worker")},
        "remit-http": {"REMIT_HTTP_KEY": await key("system:http")},
        "agent": {"REMIT_KEY": await key("agent:clerk")},
        certificate["secretName"]: {
            "ca.crt": authority.cert_pem.bytes(),
            "tls.crt": issued.cert_chain_pems[0].bytes(),
            "tls.key": issued.private_key_pem.bytes(),
        },
    }


@asynccontextmanager
async def installed(settings, folder):
    """As `helm install --wait` goes: the roles until they are ready, and then the hook."""
    objects = render(
        app=APP,
        remitNamespace=settings.namespace,
        kafka=settings.kafka,
        blobs={"claim": "blobs"},
        all={"env": {"REMIT_UNSAFE_NO_FSYNC": True, "REMIT_SEAL_EVERY_S": "0.2"}},
        direct={"issuer": {"name": "internal"}},
        seals={"claim": "seals"},
        **{role: {"replicas": 1} for role in ("outbox", "projector", "http", "archiver")},
    )
    secrets = await _secrets(settings, objects["Certificate", "remit-direct"]["spec"])
    node = Node(folder, objects, secrets)
    with node.stack:
        for (kind, name), each in objects.items():
            if kind in ("StatefulSet", "Deployment"):
                for number in range(each["spec"]["replicas"]):
                    node.start(f"{name}-{number}", each["spec"]["template"])
        node.roles = list(node.running)
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            for name in node.roles:
                await node.passes(name, probe)
        node.applied = await node.run("apply", pods(objects)["apply"])
        yield node


async def call_as_an_agent(node):
    """From a pod with only the chart's ConfigMap, the authority's certificate and a key."""
    trust = {"secretName": "remit-direct-tls", "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    container = {
        "command": ["python", "-m", "tests.deploy.agent"],
        "envFrom": [{"configMapRef": {"name": "remit-client"}}, {"secretRef": {"name": "agent"}}],
        "env": [{"name": "REMIT_DIRECT_CA_FILE", "value": "/var/lib/tls/ca.crt"}],
        "volumeMounts": [{"name": "tls", "mountPath": "/var/lib/tls"}],
    }
    spec = {"containers": [container], "volumes": [{"name": "tls", "secret": trust}]}
    return await node.run("agent", {"spec": spec})
