import asyncio
import os
import shutil
import subprocess

import pytest

from remit.infra.process import Child
from tests.api.support import served_on_kafka
from tests.bank import bank_app
from tests.cluster import ROOT, eventually


def built(copy):
    """The command that runs a class of the example, once Maven has built this copy of it."""
    if missing := [name for name in ("java", "javac", "mvn") if not shutil.which(name)]:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"The Java example needs JDK 17 and Maven; {missing[0]} is not on the PATH.")
    maven = subprocess.run(["mvn", "-B", "-q"], cwd=copy, capture_output=True, text=True)
    assert maven.returncode == 0, maven.stdout
    classpath = f"{copy}/target/classes{os.pathsep}{copy}/target/dependency/*"
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath]


@pytest.fixture
def java(tmp_path):
    return built(shutil.copytree(ROOT / "examples/java", tmp_path / "java"))


async def test_java_proposes_twice_pays_once_and_reads_the_receipt(java, bank, settings):
    async with served_on_kafka(bank_app(bank), settings) as api:
        environment = os.environ | {
            "REMIT_KAFKA": settings.bootstrap,
            "REMIT_NAMESPACE": settings.namespace,
            "REMIT_REGISTRY": f"{api.address}/registry",
            "REMIT_KEY": (await api.client.governor.issue("agent:java")).token,
        }

        async def propose():
            call = ["ticket-4711", "pay", "refund", '{"cents":40,"order_id":"A1"}']
            command = [*java, "example.Producer", *call]
            options = {"env": environment, "capture_output": True, "text": True}
            done = await asyncio.to_thread(subprocess.run, command, **options)
            assert done.returncode == 0, done.stderr
            return done.stdout.split()

        command = [*java, "example.Subscriber"]
        subscriber = Child("subscriber", command, settings.home, env=environment)
        subscriber.start()
        try:
            assert (await propose())[0] == "remit.Proposed"
            await eventually(lambda: 'ticket-4711 refund "paid 40"' in subscriber.output())
            assert await propose() == ["remit.Skipped"]
        finally:
            subscriber.kill()
    assert bank.amounts == [40]
