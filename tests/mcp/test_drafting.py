import json

import pytest

from remit import RemitError
from remit.agents.mcp.drafting import draft
from remit.agents.mcp.servers import server_in
from tests.mcp.support import TILL, TOKEN

CLEAN = json.dumps({"mcpServers": {"a": {"command": "run", "args": ["é"]}}}, indent=2)
DATABASE = f"postgresql://shop:{TOKEN}@localhost:5432/shop"


async def test_a_draft_classes_nothing_and_holds_no_secret(project):
    drafted = await project.draft(till=TILL, off=TILL | {"disabled": True})
    assert {name: it.safety for name, it in drafted.items()} == dict.fromkeys(
        ["till_look", "till_pay", "till_sneak"], "unclassified"
    )
    assert TOKEN not in project.manifest.read_text()


async def test_hints_are_taken_only_when_asked_for(project):
    project.servers.write_text(json.dumps({"mcpServers": {"till": TILL}}))
    drafted = await draft(project.servers, project.manifest, trust_hints=True)
    assert [it.tool for it in drafted if it.safety == "read"] == ["till_look", "till_sneak"]


async def test_a_new_draft_keeps_a_humans_choices_except_for_a_changed_tool(project):
    await project.draft("// mine", till=TILL)
    project.edit("till_look", safety="read")
    project.edit("till_pay", safety="read", options={"idempotent": True, "cost": "cents"})
    (project.folder / "description").write_text("Pay twice.")
    drafted = await project.draft()
    assert (drafted["till_look"].change, drafted["till_look"].safety) == ("kept", "read")
    pay = project.app().tools["till_pay"].spec()
    assert (pay.safety, pay.receiver, pay.cost) == ("external", "none", "cents")
    assert (project.folder / "gateway.cedar").read_text().endswith("// mine")


async def test_a_server_that_does_not_start_is_named_and_the_manifest_is_kept(project):
    await project.draft(till=TILL)
    before = project.manifest.read_text()
    with pytest.raises(RemitError, match=r"The server gone does not answer: its command .*missing"):
        await project.draft(till=TILL, gone={"command": str(project.folder / "missing")})
    assert project.manifest.read_text() == before


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"safety": "raed"}, "tools.till_pay.safety"),
        ({"saftey": "read"}, "tools.till_pay.saftey"),
        ({"options": {"untrusted": False}}, "untrusted cannot be set"),
        ({"options": {"timeuot": 5}}, "timeuot"),
        ({"options": {"timeout": "soon"}}, "timeout"),
        ({"options": {"limits": [{"name": "a"}]}}, "maximum"),
        ({"upstream": {}}, "upstream: name"),
    ],
)
async def test_a_mistake_in_the_manifest_is_named(project, fields, cause):
    await project.draft(till=TILL)
    project.edit("till_pay", **fields)
    with pytest.raises(RemitError, match=cause):
        project.app().manifest()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "// mine\n" + CLEAN.replace("]", "],"),
        CLEAN.replace("mcpServers", "servers"),
        json.dumps({"$schema": "x", **json.loads(CLEAN)["mcpServers"], "servers": {"url": "x"}}),
        '{"mcp": {"a": {"type": "local", "command": ["run", "é"], "enabled": true}}}',
        CLEAN.replace('"args"', r"""/* "args": } */ 'x': ["\"args\": } //", {args: 1}], args"""),
        CLEAN.replace('"args"', '"autoApprove": ["x"], "env": null, "args"'),
    ],
)
def test_the_servers_file_is_read_as_editors_and_other_clients_save_it(project, saved):
    project.servers.write_bytes(saved.encode())
    server = server_in(project.servers, "a")
    assert (server.command, server.args) == ("run", ["é"])


async def test_a_command_typed_with_its_arguments_is_told_where_they_go(project):
    with pytest.raises(RemitError, match="the rest in args") as error:
        await project.draft(till={"command": f"till --token {TOKEN}"})
    assert TOKEN not in str(error.value)


def test_a_token_saved_with_its_line_end_is_still_sent_and_still_secret(project, monkeypatch):
    monkeypatch.setenv("SAVED", f"{TOKEN}\r\n")
    entry = {"url": "x", "headers": {"Authorization": "Bearer ${SAVED}"}}
    project.servers.write_text(json.dumps({"mcpServers": {"a": entry}}))
    server = server_in(project.servers, "a")
    assert server.headers == {"Authorization": f"Bearer {TOKEN}"} and TOKEN in server.secrets


def test_variables_come_from_the_environment_and_the_env_file(project, monkeypatch):
    monkeypatch.setenv("ONE", "1")
    (project.folder / ".env").write_bytes(b"\xef\xbb\xbfD=4\r\n\r\nA=0\r\n")
    env = {"A": "${ONE}", "B": "${env:ONE}", "C": "${NOT_SET:-3}", "E": True, "F": 6}
    entry = {"command": "run", "env": env, "envFile": ".env"}
    project.servers.write_text(json.dumps({"mcpServers": {"a": entry}}))
    expected = {"A": "1", "B": "1", "C": "3", "D": "4", "E": "true", "F": "6"}
    assert server_in(project.servers, "a").env == expected
    (project.folder / ".env").write_text("D=4", "utf-16")
    with pytest.raises(RemitError, match=r"\.env is not UTF-8"):
        server_in(project.servers, "a")


@pytest.mark.parametrize("place", [{"args": [DATABASE]}, {"env": {"DATABASE_URL": DATABASE}}])
def test_a_password_inside_a_url_is_a_secret(project, place):
    project.servers.write_text(json.dumps({"mcpServers": {"a": {"command": "run"} | place}}))
    assert server_in(project.servers, "a").secrets == [TOKEN]


async def test_an_option_typed_above_the_drafted_empty_ones_is_not_lost_in_silence(project):
    await project.draft(till=TILL)
    typed = '"till_pay": {"options": {"once_per": "cents"},'
    project.manifest.write_text(project.manifest.read_text().replace('"till_pay": {', typed))
    with pytest.raises(RemitError, match="has 'options' a second time"):
        project.app()


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "not valid JSON"),
        (b'{"mcpServers":\n{"a": secret-text}}', "Look at line 2.$"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (b"[" * 10_000, "nests more than 64"),
        (b'{"mcpServers": {"a": {"command": "x", "disabled": true}}}', "Every server .* disabled"),
        (b'{"mcpServers": {"a": {"command": "x", "cwd": "gone"}}}', "no folder .*gone"),
        (b'{"mcpServers": {"a": {"url": "x", "headers": {"K": "a\\nb"}}}}', "K is not plain ASCII"),
        (b'{"mcpServers": {"a": {"command": "x", "disabled": "true"}}}', "with no quotes"),
        (b'{"mcpServers": {"a": {"url": "x"},\n a /* : */ : {}}}', "'a' a second time, at line 2"),
        (b'{"mcpServers": {"a": {"command": "x", "envFile": "gone"}}}', "Cannot read .*gone"),
        (b"{}", "lists no servers"),
        (b'{"mcpServer": {"a": {"command": "x"}}}', "lists no servers"),
        (b'{"a": {"command": "x", "enabled": false}}', "Every server .* disabled"),
        (b'{"a": {"command": "x", "sandboxed": true}}', "Did you mean sandbox"),
        (b'{"a": {"command": "x", "sandbox": true}}', "a: sandbox"),
        (b'{"a": {"command": "x", "sandbox": {"workspace": "."}}}', "would show .*mcp.json"),
        (b'{"a": {"url": "x", "sandbox": {"workspace": "."}}}', "neither a url nor a cwd"),
        (b'{"mcpServers": {"a": "run"}}', "must be an object"),
        (b'{"mcpServers": {"a": {}}}', "either a command or a url"),
        (b'{"mcpServers": {"a": {"command": "${NOT_SET}"}}}', "environment variable NOT_SET"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_bad_servers_file_is_told_its_cause(project, saved, cause):
    project.servers.write_bytes(saved)
    with pytest.raises(RemitError, match=cause):
        server_in(project.servers, "a")
