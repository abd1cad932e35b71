"""Clients, workers and subscribers through an outage, with effects counted at the receiver."""

import asyncio
import copy
from contextlib import ExitStack

import pytest
from pydantic import SecretStr

import remit
import remit.testing
from remit.schemas.vault import key_name
from remit.storage.secret_fields import SECRETS_KEY_ID
from remit.storage.vault import Vault
from tests.cluster import eventually
from tests.domain.wallet import Deposited, wallet_app
from tests.outage import away

ALLOW_ALL = '@id("all") @unattended permit (principal, action, resource);'
LARGE = "x" * 50_000


@pytest.fixture
def app(tmp_path):
    (policy := tmp_path / "policy.cedar").write_text(ALLOW_ALL)
    return remit.App("post", policy=policy)


def task(runtime, name="ticket", **more):
    return runtime.client.task(name, agent="clerk", **more)


async def test_a_large_result_waits_out_an_outage_and_holds_up_no_other_call(app):
    outage, sent = ExitStack(), []

    @app.external(concurrency=1)
    async def send(size: int) -> str:
        sent.append(size)
        if size > 1:
            outage.enter_context(away(runtime.client.vault.blobs))
        return "x" * size

    async with remit.testing.runtime(app) as runtime, task(runtime) as run:
        with outage:
            call = asyncio.create_task(run.step("large").call("send", size=len(LARGE)))
            await eventually(lambda: sent)
            async with task(runtime, "neighbour") as other:
                assert await other.step("small").call("send", size=1) == "x"
            assert not call.done()
        assert await call == LARGE
    assert sent == [len(LARGE), 1]


async def test_a_receipt_goes_without_its_result_after_a_long_outage(app):
    outage = ExitStack()

    @app.external
    async def send() -> str:
        outage.enter_context(away(runtime.client.vault.blobs, "errs"))
        return LARGE

    async with remit.testing.runtime(app) as runtime:
        runtime.client.vault.wait_s = 0.1
        await runtime.restart()
        async with task(runtime) as run:
            with outage:
                result = await run.step("large").call("send")
    assert result == {"$unrecorded": "a str could not be stored: the blob store stayed away"}


async def test_a_worker_that_cannot_read_a_secret_uses_no_attempt_and_makes_no_key(app):
    seen = []

    @app.external(attempts=1)
    async def sign_in(password: SecretStr) -> bool:
        seen.append(password.get_secret_value())
        return True

    async with remit.testing.runtime(app) as runtime:
        blobs, human = runtime.client.vault.blobs, runtime.client.human()
        async with task(runtime) as run:
            await human.halt()
            await run.step("in").submit("sign_in", password="correct horse")
        with away(blobs):
            await human.resume()
            await runtime.advance(3600)
            assert [item.kind for item in runtime.inbox()] == ["escalated"]
        secret = blobs.read(name := key_name(SECRETS_KEY_ID))
        blobs.delete(name)
        await runtime.advance(600)
        assert (seen, blobs.create(name, secret)) == ([], True)
        await runtime.advance(600)
        assert len(runtime.events("ticket", "AttemptGranted")) == 2
    assert seen == ["correct horse"]


async def test_a_call_waits_for_the_decider_to_reach_the_store(app):
    sent = []

    @app.external
    async def send(text: str) -> None:
        sent.append(text)

    async with remit.testing.runtime(app) as runtime:
        theirs = runtime.client.vault.blobs
        runtime.client.vault = Vault(copy.copy(theirs), 60)  # the client's own way is open
        async with task(runtime) as run:
            with away(theirs):
                call = asyncio.create_task(run.step("send").call("send", text=LARGE))
                await eventually(lambda: any(b"blob_store" in r.value for r in runtime._records()))
            await call
    assert sent == [LARGE]


async def test_a_client_that_has_waited_gets_an_error_that_names_the_cause(app):
    async with remit.testing.runtime(app) as runtime:
        runtime.client.vault.wait_s = 0.1
        async with task(runtime, subject="pat") as run:
            key_id = run.channel.began.key_id
        with away(runtime.client.vault.blobs), pytest.raises(remit.BlobStoreUnavailable):
            await task(runtime, subject="pat").__aenter__()
        async with task(runtime, "later", subject="pat") as run:
            assert run.channel.began.key_id == key_id


async def test_a_verifier_is_not_blamed_for_an_outage(app):
    @app.verifier
    async def check(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(claim.summary == LARGE)

    async with remit.testing.runtime(app) as runtime:
        theirs = runtime.client.vault
        theirs.wait_s, runtime.client.vault = 0, Vault(copy.copy(theirs.blobs))
        async with task(runtime) as run:
            with away(theirs.blobs):
                completing = asyncio.create_task(run.complete(LARGE))
                await eventually(lambda: runtime.events("ticket", "CompletionClaimed"))
                await runtime.advance(300)
            await runtime.advance(600)
            await completing
        assert not runtime.events("ticket", "TaskStopped")


async def test_a_subscriber_and_a_view_skip_nothing_that_is_only_away():
    app = wallet_app()
    view = app.view(version=1, name="count")(lambda state, event: (state or 0) + 1)
    async with remit.testing.runtime(app) as runtime:
        client, vault = runtime.client, runtime.client.vault
        async with task(runtime, subject="pat") as run:
            await run.step("in").call("deposit", cents=7)
        whole, vault.wait_s = runtime.view(view), 0
        events = client.subscribe(types=[Deposited], since="start", app=app)
        with away(vault.blobs):
            with pytest.raises(remit.BlobStoreUnavailable):
                await anext(aiter(events))
            with pytest.raises(OSError, match="blob store"):
                runtime.view(view)
        async with client.subscribe(types=[Deposited], since=events.cursor, app=app) as again:
            assert (await anext(aiter(again))).event == Deposited(cents=7)
        assert runtime.view(view) == whole != {}
