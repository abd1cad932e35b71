import json

import pytest
from pydantic import BaseModel, Field, SecretStr

import remit
import remit.testing
from remit.insight.provenance.trajectory import trajectories
from remit.insight.traces import read_runs
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.schemas.intents import Propose
from remit.text.redaction import redact
from tests.bank import Bank, bank_app
from tests.kernel.scene import ALLOW_ALL

# Put together here, so that no scanner takes this file for a leak.
STRIPE, GITHUB = "sk_" + "live_" + "a1" * 40, "ghp" + "_" + "B2" * 18
BLOCK = "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIB\nAAAA\n-----END RSA PRIVATE KEY-----"
PASSWORD = "correct horse"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (f"bad key {STRIPE}.", "bad key [redacted: Stripe Access Key]."),
        (f"({GITHUB}) twice {GITHUB}", "([redacted: GitHub Token]) twice [redacted: GitHub Token]"),
        ("pg://app:s3cr3t@db/x", "pg://app:[redacted: Basic Auth Credentials]@db/x"),
        (f"{BLOCK} failed", "-----[redacted: Private Key]----- failed"),
        ('{"password": "a \\" b", "n": 1}', '{"password": "[redacted: Secret Keyword]", "n": 1}'),
        ("GET /?api_key=abc&page=2", "GET /?api_key=[redacted: Secret Keyword]&page=2"),
        ("agent:support:1:" + "0" * 64, "[redacted: Remit Key]"),
        ("Bearer " + "x" * 40 + " refused", "Bearer [redacted: Bearer Token] refused"),
    ],
)
def test_a_credential_goes_whole_and_nothing_goes_with_it(text, wanted):
    assert redact(text)[0] == wanted
    assert redact(wanted)[0] == wanted


def test_ordinary_text_is_left_alone():
    text = f"Wrong password for order #W2378156 from 8.8.8.8, digest {'ab12' * 16}."
    assert redact(text) == (text, ())


def test_a_credential_is_found_wherever_it_stands_in_a_long_text():
    for start in range(1990, 3100, 37):
        assert redact(" " * start + GITHUB + " " * 4000)[1] == ("GitHub Token",)


def test_an_imported_trace_says_what_was_taken_out(tmp_path):
    function = {"name": "login", "arguments": json.dumps({"password": PASSWORD})}
    messages = [
        {"role": "user", "content": f"use {GITHUB}"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": STRIPE},
    ]
    (file := tmp_path / "runs.jsonl").write_text(json.dumps({"messages": messages}))
    (run,) = read_runs(file)
    assert not any(secret in repr(run) for secret in (PASSWORD, GITHUB, STRIPE))
    assert run.steps[0].redactions == ("Secret Field", "Stripe Access Key")


class Login(BaseModel):
    user: str
    password: SecretStr = Field(max_length=20)


class Issued(BaseModel):
    token: SecretStr


@pytest.fixture
async def shop(tmp_path):
    (policy := tmp_path / "all.cedar").write_text(ALLOW_ALL)
    app, seen = remit.App("shop", policy=policy), []

    @app.external
    async def sign_in(logins: list[Login]) -> Issued:
        seen.append(password := logins[0].password.get_secret_value())
        if logins[0].user == "nobody":
            raise remit.Refused(f"{password} is wrong for {STRIPE}")
        return Issued(token=GITHUB)

    async with remit.testing.runtime(app) as runtime:
        runtime.tool, runtime.seen = sign_in, seen
        yield runtime


def logged(runtime):
    log = runtime._log
    return b"".join(record.value for each in log.commands + log.events for record in each)


def redactions(runtime):
    records = [r for each in runtime._log.events for r in each if r.key == b"ticket"]
    runs = trajectories((decode(r.value, Decision) for r in records), runtime.client.vault)
    return {step.kind: step.redactions for run in runs for step in run.steps if step.redactions}


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    "login", [Login(user="u", password=PASSWORD), {"user": "u", "password": PASSWORD}]
)
async def test_a_secret_argument_reaches_the_tool_and_not_the_log(shop, by_name, login):
    tool = "sign_in" if by_name else shop.tool
    for _ in range(2):
        async with shop.client.task("ticket", agent="support") as run:
            await run.dry_run(remit.Call(tool, {"logins": [login]}))
            await run.step("in").call(tool, logins=[login])
            with pytest.raises(remit.RemitError, match="key_conflict"):
                await run.step("in").call(tool, logins=[{"user": "u", "password": "another"}])
    assert shop.seen == [PASSWORD]
    assert PASSWORD.encode() not in logged(shop) and GITHUB.encode() not in logged(shop)
    assert redactions(shop)["Executed"] == redactions(shop)["Proposed"] == ("Secret Field",)


async def test_errors_and_journals_are_redacted_and_the_trajectory_says_so(shop):
    async with shop.client.task("ticket", agent="support") as run:
        with pytest.raises(remit.Failed, match=r"\[redacted: Secret Field\] is wrong"):
            await run.step("in").call(shop.tool, [Login(user="nobody", password=PASSWORD)])
        reply = await run.record("reply", lambda: {"text": f"try {GITHUB}"})
    assert reply == {"text": "try [redacted: GitHub Token]"}
    assert not any(secret.encode() in logged(shop) for secret in (PASSWORD, GITHUB, STRIPE))
    assert redactions(shop)["Failed"] == ("Secret Field", "Stripe Access Key")
    assert redactions(shop)["Journalled"] == ("GitHub Token",)


async def test_a_secret_sent_unhidden_is_refused_and_a_token_is_good_in_one_session(shop):
    async with shop.client.task("ticket", agent="support") as run:
        await run.step("in").call(shop.tool, [Login(user="u", password=PASSWORD)])
        raw = await run.channel.wrap({"logins": [{"user": "u", "password": "bare"}]})
        with pytest.raises(remit.RemitError, match="secret_in_the_clear"):
            await run.channel.ask(Propose(run.task, run.number, "raw", "sign_in", raw))
    token = "remit-secret:" + logged(shop).split(b"remit-secret:")[1].split(b'"')[0].decode()
    async with shop.client.task("other", agent="thief") as run:
        with pytest.raises(remit.Failed, match="hidden for another session"):
            await run.step("in").call("sign_in", logins=[{"user": "u", "password": token}])
    assert shop.seen == [PASSWORD]


async def test_what_verifiers_and_handlers_say_is_redacted_and_the_trajectory_says_so():
    app = bank_app(Bank())

    @app.verifier
    async def check(claim):
        return remit.Verdict(False, f"{STRIPE} is unknown", evidence={"sent": GITHUB})

    @app.handler
    async def work(run):
        await run.complete()
        raise ConnectionError(STRIPE)

    async with remit.testing.runtime(app) as runtime:
        await runtime.client.human().assign("ticket", agent="support")
        await runtime.advance()
    assert not any(secret.encode() in logged(runtime) for secret in (GITHUB, STRIPE))
    assert redactions(runtime) == {
        "VerdictGiven": ("GitHub Token", "Stripe Access Key"),
        "HandlerFailed": ("Stripe Access Key",),
    }


async def test_a_secret_that_a_release_adds_is_hidden_by_a_client_that_began_before_it(tmp_path):
    (policy := tmp_path / "door.cedar").write_text(ALLOW_ALL)
    before, after = (remit.App("door", policy=policy) for _ in range(2))

    @before.internal(name="enter")
    async def enter(user: str) -> bool:
        return True

    @after.internal(name="enter")
    async def enter_with_a_password(user: str, password: SecretStr) -> bool:
        return True

    async with remit.testing.runtime(before) as runtime:
        async with runtime.client.task("ticket", agent="support") as run:
            await run.step("first").call("enter", user="u")
            await runtime.client.human("admin").apply(after)
            await run.dry_run(remit.Call("enter", {"user": "u", "password": PASSWORD}))
        assert PASSWORD.encode() not in logged(runtime)
