"""Rotations and passkeys in an app with personal fields, a secret, a limit and `once_per`."""

import asyncio
import base64
import html
import itertools
import re
from typing import Annotated

import httpx
import msgspec
import pytest
from pydantic import SecretStr

import remit
import remit.testing
from remit.console.web.editing import Field
from remit.insight.audit.faults import Report
from remit.insight.audit.passkeys import signed_in_log
from remit.insight.audit.sources import Cluster
from remit.policy.control.passkeys import as_text
from remit.streams.client.connection import Client
from remit.streams.client.rotating import rotate
from tests.api.support import served_on_kafka
from tests.authenticator import Device
from tests.cluster import eventually
from tests.keys.support import with_new_secret

POLICY = """
@unattended permit (principal, action, resource) when { context.args.mg <= 10 };
permit (principal, action, resource) when { context.approvals.contains("supervisor") };
forbid (principal, action, resource)
when { context.args.mg > 50 && context.approved_without_passkey };
"""


@pytest.fixture
def sent():
    return []


@pytest.fixture
def app(sent, tmp_path):
    (policy := tmp_path / "clinic.cedar").write_text(POLICY)
    app = remit.App("clinic", policy=policy)

    @app.external(
        idempotent=True,
        once_per="name",
        limits=[remit.Limit("daily-dose", 200, sum="mg", per="day")],
    )
    async def prescribe(
        patient: str,
        name: Annotated[str, remit.Personal("patient")],
        mg: int,
        days: int = 7,
    ) -> None:
        sent.append((name, mg, days))

    @app.external(idempotent=True)
    async def dispense(
        patient: str, name: Annotated[str, remit.Personal("patient")], mg: int, pin: SecretStr
    ) -> None:
        sent.append((name, mg, pin.get_secret_value()))

    return app


async def submit(client, name, mg, session=None, **more):
    async with client.task(session or name.split()[0], agent="nurse") as run:
        args = {"patient": f"P-{name[0]}", "name": name, "mg": mg}
        return await run.step("prescribe").submit(
            "dispense" if "pin" in more else "prescribe", **args, **more
        )


async def rotated(runtime):
    """With no window, and then every role starts again with its new token."""
    log, settings = runtime._log, with_new_secret(runtime.client.settings)
    log._keyring = settings.keyring()
    log.restart()
    runtime.client = Client(log, settings, runtime._vault, runtime._now_ms)
    await rotate(runtime.client, 0)
    await runtime.restart()


async def test_two_rotations_keep_what_waits_and_what_was_counted(app, sent):
    async with remit.testing.runtime(app) as runtime:
        await submit(runtime.client, "Ann Example", 10)
        waits = {it: await submit(runtime.client, f"{it} Example", 50) for it in ("Bo", "Cy", "Di")}
        for number, (name, call) in enumerate(waits.items()):
            await runtime.client.human("doc").approve(name, call.key, call.binding)
            if number < 2:
                await rotated(runtime)
            await runtime.advance(120)
        assert [mg for _, mg, _ in sent] == [10, 50, 50, 50]
        assert "daily-dose" in str(await submit(runtime.client, "Ed Example", 41))
        await submit(runtime.client, "Ann Example", 10)  # the same step again
        again = await submit(runtime.client, "Ann Example", 5, "another")
        assert "once-per" in str(again) and len(sent) == 4


@pytest.mark.parametrize("overtaken", range(4))
async def test_with_no_window_a_deciders_own_command_in_flight_is_sent_again(app, sent, overtaken):
    async with remit.testing.runtime(app) as runtime:
        call, log, held = await submit(runtime.client, "Ann Example", 50), runtime._log, []
        append, own = log.append, itertools.count()

        def delayed(record):
            is_late = b" system:decider:" in record.signature and next(own) == overtaken
            (held.append if is_late else append)(record)

        log.append = delayed
        await runtime.client.human("doc").approve("Ann", call.key, call.binding)
        await runtime.advance(0)
        await rotated(runtime)
        append(*held)
        await runtime.advance(300)
        assert len(sent) == 1


def fields_of(page):
    found = re.findall(r'<input type="hidden" name="(csrf|item)" value="(.*?)"', page.text)
    return {name: html.unescape(value) for name, value in found}


def field(name):
    return Field((name,), "", None, {}, True, "", "").name


async def test_a_passkey_signs_personal_and_secret_arguments_and_edits_of_them(app, sent, settings):
    async with served_on_kafka(app, settings) as api:
        client, device = api.client, Device(api.address.replace("127.0.0.1", "localhost"))
        await client.human("admin").enrol_passkey("doc", as_text(device.passkey))
        key = await client.governor.issue("human:doc", roles=["supervisor"])
        edits = {
            "Ann Example": {},
            "Bo Example": {field("name"): "Bob Example", field("mg"): "61"},
            "Cy Example": {field("days"): ""},  # so it takes its default
        }
        url = f"{device.passkey.origin}/console"
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
            await http.post(
                "/sign-in", data=fields_of(await http.get("/sign-in")) | {"key": key.token}
            )
            for name, edit in edits.items():
                more = {"days": 3} if field("days") in edit else {"pin": "pin-4041"}
                call = await submit(client, name, 60, **more)
                form = {}
                while "item" not in form:
                    form = fields_of(await http.get("/inbox", params={"key": call.key}))
                form |= edit | {"answer": "edit" if edit else "approve"}
                asked = (await http.post("/inbox/challenge", data=form)).json()
                assertion = msgspec.json.encode(device.sign(base64.b64decode(asked["challenge"])))
                form |= {"salt": asked["salt"], "assertion": assertion.decode()}
                answer = await http.post("/inbox/answer", data=form)
                assert answer.is_redirect, re.findall(r'role="alert".*', answer.text)
        await eventually(lambda: len(sent) == 3)
    assert sorted(sent) == [
        ("Ann Example", 60, "pin-4041"),
        ("Bob Example", 61, "pin-4041"),
        ("Cy Example", 60, 7),
    ]

    log, report = await asyncio.to_thread(Cluster, settings), Report("")
    found = await asyncio.to_thread(signed_in_log, log, [device.passkey], report)
    assert sorted(it.args["mg"] for it in found) == [60, 60, 61] and not report.faults
    assert not re.search("Example|pin-4041", str(found))
