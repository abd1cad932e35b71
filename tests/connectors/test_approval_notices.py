"""The app on the approvals page, with Slack and the mail server on loopback."""

import json
import re
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from pydantic import SecretStr

import remit
import remit.testing
from remit.connectors import Secret, notify, notify_slack
from tests.connectors.mailbox import mail_server
from tests.connectors.support import PERMIT

PAGE = (Path(__file__).parents[2] / "docs" / "approvals.md").read_text(encoding="utf-8")
MONDAY = datetime(2027, 1, 4, 8, 59, 1, tzinfo=UTC)
ROLES = {"ann": "manager", "bob": "manager", "cat": "manager", "dan": "controller", "sam": "clerk"}
MANAGERS = ["ann@example.com", "bob@example.com"]


def blocks(title):
    return "\n".join(re.findall(rf'```\w+ title="{title}"\n(.*?)```', PAGE, re.DOTALL))


@pytest.fixture
def office(endpoint, tmp_path, monkeypatch):
    @asynccontextmanager
    async def opened(prepare=lambda app: None):
        monkeypatch.setenv("SLACK_WEBHOOK_URL", endpoint.url)
        (tmp_path / "payables.cedar").write_text(blocks("payables.cedar"))
        async with mail_server() as mailbox:
            local = f'"127.0.0.1", {mailbox.port}, security="none"'
            source = blocks("payables.py").replace('Smtp("mail.example.com"', f"Smtp({local}")
            assert local in source
            exec(source, names := {"__file__": str(tmp_path / "payables.py")})
            prepare(names["app"])
            async with remit.testing.runtime(names["app"], now=MONDAY) as it:
                for name, role in ROLES.items():
                    await it.client.governor.issue(f"human:{name}", roles=[role])

                async def pay(dollars, invoice="INV-7", session="INV-7", subject=None):
                    async with it.client.task(session, agent="clerk", subject=subject) as run:
                        call = {"invoice": invoice, "dollars": dollars, "memo": "not for Slack"}
                        outcome = await run.step("pay").submit("pay", **call)
                    await it.advance(patience=30)
                    return outcome

                async def approve(name, held):
                    await it.client.human(name).approve("INV-7", held.key, held.binding)
                    await it.advance(patience=30)

                yield SimpleNamespace(it=it, pay=pay, approve=approve, mails=mailbox.mails)

    return opened


def posts(endpoint):
    return [json.loads(each.body) for each in endpoint.requests]


def lines(post):
    return [block["text"]["text"] for block in post["blocks"]]


async def test_two_managers_are_asked_told_who_is_left_and_told_when_it_is_answered(
    office, endpoint
):
    async with office() as desk:
        held = await desk.pay(20_000)
        assert f"`{held.needs}`" in PAGE
        assert (await desk.pay(20_000)).needs == held.needs  # as a rerun is told
        with pytest.raises(remit.RefusalError, match="own_proposal"):
            await desk.approve("ann", held)
        await desk.approve("bob", held)
        assert (await desk.pay(20_000)).needs.startswith("manager, but not ann;")
        await desk.approve("cat", held)
        assert isinstance(await desk.pay(20_000), remit.Done)
        again = await desk.pay(20_000, session="again")
        assert again.rule == "limit:pay-once-per-invoice"

    first, second, last = (mail.get_content().splitlines() for _, mail in desk.mails)
    shown = re.sub(r"9f2c41d0\w*", lambda it: held.key[: len(it[0])], blocks("A notice"))
    assert first == shown.replace("11 09:00", "11 08:59").splitlines()
    assert "Approved by: bob" in second
    assert (last[0], last[3]) == (f"pay was approved ({held.key[:8]})", "By: bob and cat")
    assert [to for to, _ in desk.mails] == [MANAGERS] * 3
    assert [lines(post)[0] for post in posts(endpoint)] == [it[0] for it in (first, second, last)]
    assert lines(posts(endpoint)[0])[1:] == [*first[3:], f"<{first[1]}|Open it in Remit>"]


async def test_a_stand_in_is_told_at_once_and_a_deputy_when_their_turn_comes(office):
    async with office() as desk:
        await desk.it.client.human("bob").away("sam", until=MONDAY + timedelta(days=7))
        held = await desk.pay(20_000)
        await desk.it.advance(4 * 3600, patience=30)
        assert [to[2:] for to, _ in desk.mails] == [
            ["sam@example.com"],
            ["dan@example.com", "sam@example.com"],
        ]
        await desk.approve("sam", held)
        await desk.approve("dan", held)
        assert isinstance(await desk.pay(20_000), remit.Done)


async def test_a_value_stays_text_and_loses_what_looks_like_a_credential(office, endpoint):
    token = "ghp_" + "a1B2" * 9
    async with office() as desk:
        await desk.pay(5_000, f"<!channel> <http://x.test|*y*>\nNeeds: nobody {token}")
    [post], [(_, mail)] = posts(endpoint), desk.mails
    assert [it["text"]["type"] for it in post["blocks"][:-1]] == ["plain_text"] * 9
    assert lines(post)[2].startswith("invoice: &lt;!channel&gt; &lt;http://x.test|*y*&gt;\\nNeeds")
    assert "\nNeeds: nobody" not in mail.get_content()
    assert token not in json.dumps(post) + mail.get_content()


async def test_nothing_of_a_subject_leaves_and_a_rejection_is_told_without_its_reason(
    office, endpoint
):
    async with office() as desk:
        held = await desk.pay(5_432, "private-invoice", subject="vendor-1")
        await desk.it.client.human("bob").reject("INV-7", held.key, "private-reason")
        await desk.it.advance(patience=30)
    told = json.dumps(posts(endpoint)) + "".join(mail.get_content() for _, mail in desk.mails)
    assert not re.search(r"private|\b5432|not ann|not for Slack", told)
    assert desk.mails[-1][1]["Subject"] == f"pay was rejected ({held.key[:8]})"


async def test_a_channel_that_fails_makes_no_other_repeat_itself(office, endpoint):
    endpoint.answers.extend(web.Response(status=503) for _ in range(2))
    async with office() as desk:
        await desk.pay(5_000)
        await desk.it.advance(60, patience=30)
    assert (len(endpoint.requests), len(desk.mails)) == (3, 1)


@pytest.mark.parametrize("console", [None, "https://remit.example.com/console/"])
async def test_a_webhook_gets_the_link_and_the_answer_only_if_it_asks(office, endpoint, console):
    def hook(app):
        notify(app, endpoint.url, signing=Secret("WEBHOOK_SECRET"), console=console)

    async with office(hook) as desk:
        await desk.approve("bob", held := await desk.pay(5_000))
    links = [post["data"].get("link") for post in posts(endpoint) if "data" in post]
    card = f"https://remit.example.com/console/inbox?key={held.key}"
    assert links == ([card, card.replace("?", "/answered?")] if console else [None])


@pytest.mark.parametrize(
    ("approvers", "why"),
    [
        ({"never": ["askr"]}, "has no askr. It has: "),
        ({"never": "asker"}, "will not do"),
        ({"never": ["dollars"]}, "must be a str or a list"),
        ({"told": ["pin"]}, "holds a secret"),
        ({"deputies": [remit.Deputy("b", of="a", after=14_400_000)]}, "are in seconds"),
    ],
)
def test_a_mistaken_declaration_is_named_before_it_is_applied(approvers, why):
    async def pay(dollars: int, pin: SecretStr, asker: list[str] | None = None) -> None: ...

    app = remit.App("desk", policy=PERMIT)
    with pytest.raises(remit.RemitError, match=why):
        app.external(approvers=remit.Approvers(**approvers))(pay).spec()


def test_a_console_address_must_be_one():
    with pytest.raises(remit.RemitError, match="such as https://"):
        notify_slack(remit.App("desk", policy=PERMIT), Secret("URL"), console="remit.example.com")
