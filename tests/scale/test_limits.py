"""docs/limits.md, as a user meets it: the last that fits, and the first that does not."""

import re
from typing import Any

import pytest
from msgspec.structs import replace
from pydantic import SecretStr

import remit.testing
from remit.console.api import limits, stream
from remit.kernel.drafting import bounds, opened
from remit.kernel.partition import intake
from remit.kernel.rules.operations import dry_runs, notes, proposals
from remit.outbox import throttle, worker
from remit.policy import budgets
from remit.policy.cedar import roles
from remit.policy.contracts import validation
from remit.schemas import hashing, payloads, sending
from remit.schemas.envelopes import Record
from remit.schemas.tasks import StartRun
from remit.streams.decider import term
from remit.streams.link import requests
from remit.streams.settings import Settings
from tests.cluster import ROOT
from tests.connectors.support import PERMIT
from tests.kernel.scene import SESSION, TASK, Scene, propose

MIB = 2**20
TOO_DEEP = "bad_payload: nested more than 64 deep"


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def circular():
    (value := []).append(value)
    return value


@pytest.fixture
def sent():
    return []


@pytest.fixture
async def run(sent):
    app = remit.App("limits", policy=PERMIT)

    @app.external
    async def send(value: Any) -> None:
        sent.append(value)

    @app.external
    async def send_secretly(value: Any, token: SecretStr) -> None:
        sent.append(value)

    @app.external
    async def fetch(depth: int, size: int) -> Any:
        sent.append(depth)
        return "x" * size or nested(depth)

    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        yield run


async def test_arguments_may_take_a_mebibyte(run, sent):
    text = "x" * (MIB - len('{"value":""}'))
    await run.step("fits").call("send", value=text)
    for more, words in (("x", "1,048,576 bytes"), ("x" * 63 * MIB, "64 MiB")):
        with pytest.raises(remit.RefusalError, match=f"payload_too_large: .* may take {words}"):
            await run.step("over").call("send", value=text + more)
    assert sent == [text]


@pytest.mark.parametrize("make", [lambda: nested(65), lambda: nested(100_000), circular])
async def test_a_value_that_nests_too_deep_is_refused_alike_at_every_door(run, sent, make):
    for door in (
        lambda: run.step("a").call("send", value=make()),
        lambda: run.step("b").call("send_secretly", value=make(), token="hunter2"),
        lambda: run.record("c", make),
        lambda: run.complete(make()),
        lambda: run.complete(state=make()),
    ):
        with pytest.raises(remit.RefusalError, match=TOO_DEEP):
            await door()
    await run.step("a").call("send", value=nested(63))
    await run.step("b").call("send_secretly", value=nested(63), token="hunter2")
    assert sent == [nested(63)] * 2


@pytest.mark.parametrize(
    ("depth", "size", "why"), [(65, 0, "64 deep"), (5_000, 0, "64 deep"), (0, 64 * MIB, "64 MiB")]
)
async def test_a_write_whose_result_is_past_a_limit_keeps_its_receipt(run, sent, depth, size, why):
    for _ in range(2):
        result = await run.step("it").call("fetch", depth=depth, size=size)
        assert result["$unrecorded"].endswith(why)
    assert sent == [depth]


def test_an_oversized_command_is_refused_unread():
    for size, code in ((256 * 1024, "unsigned"), (256 * 1024 + 1, "oversized")):
        Scene().receives(Record(0, b"any", bytes(size), None)).then_refused(code)


def test_a_session_may_have_a_thousand_operations_open_and_others_go_on():
    scene = Scene().given(StartRun(TASK)).given(StartRun(TASK), session="other")
    scene.given(*(propose(step=str(cents), cents=cents) for cents in range(1_000)))
    refused = scene.when(propose(cents=-1)).then_refused("too_many_in_flight")
    assert refused.decisions[0].detail == "a session may have 1,000 open operations"
    scene.given(propose(step="7", cents=7)).given(propose(cents=-1), session="other")


def test_a_session_takes_its_millionth_operation_and_no_more():
    scene = Scene().given(StartRun(TASK))
    head = replace(scene.session().head, operations=999_999)
    scene.store.write(SESSION, {("Head", ""): head})
    scene.given(propose(step="last", cents=1))
    refused = scene.when(propose(cents=2)).then_refused("session_full")
    assert "1,000,000 operations" in refused.decisions[0].detail
    scene.given(propose(step="last", cents=1))


def test_the_page_states_the_limits_that_are_in_force():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([^|]+) \| ([\d,]+)(?: ([KM])iB)?", page, re.MULTILINE)
    unit = {"": 1, "K": 1024, "M": MIB}
    assert {what: int(n.replace(",", "")) * unit[of] for what, n, of in rows} == {
        "A call's arguments, or its facts": opened.MAX_OPENED_BYTES,
        "A result, a journal entry or an agent's state": payloads.MAX_BYTES,
        "Nesting of any JSON value": hashing.MAX_DEPTH,
        "A command, as a Kafka record": intake.MAX_COMMAND_BYTES,
        "Operations in a session": proposals.MAX_OPERATIONS,
        "A session's notes": notes.MAX_BYTES,
        "Open operations in a session": proposals.MAX_IN_FLIGHT,
        "One actor's unanswered commands in a session": requests.MAX_QUEUED,
        "Nesting of child tasks": budgets.DEFAULT.depth,
        "Children of a task": budgets.DEFAULT.children,
        "A manifest with its policy, or any other change of the rules": sending.MAX_CONTROL_BYTES,
        "The events of one step": bounds.STEP_BYTES,
        "The work of one step": bounds.STEP_WORK,
        "The events of one decision": bounds.MAX_DECISION_BYTES,
        "An order to a worker": bounds.MAX_ORDER_BYTES,
        "The work of a dry run": dry_runs.MAX_WORK,
        "The work of finding who may approve a call": roles.MAX_SEARCH_WORK,
        "Text searched by a pattern that looks around or back, and does not begin with `^`": (
            validation.MAX_SEARCHED_CHARS
        ),
        "Nesting at which a misfit is explained, if the schema has unions and references": (
            validation.MAX_EXPLAINED_DEPTH
        ),
        "Live worker keys": bounds.MAX_WORKER_KEYS,
        "Requests a second": Settings.model_fields["http_rate"].default,
        "Open event streams": stream.MAX_STREAMS,
        "A request's body": limits.MAX_BODY_BYTES,
        "Client to Kafka": requests.MAX_PUBLISHED,
        "Kafka to decider": term.COMMANDS_PER_TURN,
        "Decider to worker": worker.MAX_WAITING,
        "Worker to receiver": throttle.DEFAULT_CONCURRENCY,
    }
