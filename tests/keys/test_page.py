"""The commands of docs/keys.md, as they are written there."""

import asyncio
import re
import subprocess
import sys

import httpx
import pytest
from pydantic import SecretStr

import remit
from remit.infra.control_checks import check_control
from remit.schemas.keys import Key
from remit.schemas.partitions import Describe
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import ROOT, apply, environment, serving
from tests.keys.support import free_port, without_root

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/keys.md").read_text(), re.DOTALL)


async def shell(settings, folder, *blocks):
    script = "\n".join([f'remit() {{ "{sys.executable}" -m remit "$@"; }}', *blocks])
    options = {"cwd": folder, "env": environment(settings), "capture_output": True, "text": True}
    done = await asyncio.to_thread(subprocess.run, ["bash", "-ec", script], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.timeout(240)
async def test_the_page_rotates_and_leaves_a_console_with_no_root_secret(settings, tmp_path):
    app, (exports, *rest) = bank_app(Bank()), BLOCKS
    await apply(app, settings)
    both = await shell(
        settings, tmp_path, exports, "echo $REMIT_ROOT_SECRET $REMIT_OLD_ROOT_SECRETS"
    )
    newest, first = map(SecretStr, both.split())
    new = settings.model_copy(update={"root_secret": newest, "old_root_secrets": first})

    def rotation():
        return [(it.level, it.found) for it in check_control(new) if it.check == "rotation"]

    assert await asyncio.to_thread(rotation) == [("warn", "Root secret 2 is not yet in force.")]
    async with serving(app, new, "decider"), remit.connect(new) as client:
        await client.link.ask(await client.governor.issue("agent:support"), "ticket", Describe())
        said = await shell(new, tmp_path, *rest, "echo $REMIT_PUBLIC_KEY")
        assert "last signed with an earlier secret: agent:support:1" in said
        assert said.split()[-1] == new.keyring().signing_key.public
        assert new.keyring().number_of(Key.parse((tmp_path / "support.key").read_text())) == 2
        assert [level for level, _ in await asyncio.to_thread(rotation)] == ["ok"]

        async with client.task("refund", agent="support"):
            human = await client.governor.issue("human:sam")
        service = without_root(
            new, http_key=(tmp_path / "http.key").read_text(), http_port=free_port()
        )
        url = f"http://127.0.0.1:{service.http_port}/console"
        async with (
            serving(app, service, "http", "projector"),
            httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http,
        ):
            csrf = re.search(r'name="csrf" value="(.*?)"', (await http.get("/sign-in")).text)[1]
            await http.post("/sign-in", data={"key": human.token, "csrf": csrf})
            page = await http.get("/session", params={"name": "refund"})
        assert page.status_code == 200 and "not signed by a decider" not in page.text

    swapped = new.model_copy(update={"root_secret": first, "old_root_secrets": newest})
    assert "oldest first" in " ".join((await cli(swapped, "key", "agent:a", code=1)).split())
