import asyncio
import re

import click
import msgspec

from remit.cli.changing import acknowledged, acknowledgement
from remit.cli.common import asynchronous, human_verb, json_option, print_json
from remit.cli.layout import conclude, moment, say, table
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.grants import BUILT_IN, Grant
from remit.policy.control.http_key import HTTP, http_roles, is_http, sign_in_roles
from remit.policy.control.state import Control
from remit.schemas.control import Revoked
from remit.schemas.errors import RemitError
from remit.schemas.keys import checked_actor
from remit.schemas.model import checked_name
from remit.streams.checks.brokers import begin_namespace
from remit.streams.checks.root_secret import prove_root_secret
from remit.streams.client.connection import connect
from remit.streams.client.rotating import require_not_due
from remit.streams.settings import Settings

_UNITS_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


class _MakesByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_named = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["make", *args])


@click.group("key", cls=_MakesByDefault)
def command() -> None:
    """Make, list, renew or revoke keys. `remit key ACTOR` is short for `remit key make ACTOR`.

    \b
    remit key human:ada --role admin --role operator --role supervisor
    remit key agent:support --tool 'get_*' --tool refund --expires 30d
    remit key agent:assistant --acts-for mia
    remit key system:worker
    remit key system:http
    """


@command.command()
@click.argument("actor")
@click.option("--role", "roles", multiple=True, help="admin, operator, or one that policy names.")
@click.option("--tool", "tools", multiple=True, metavar="PATTERN", help="Default: every tool.")
@click.option(
    "--session",
    "sessions",
    multiple=True,
    metavar="PATTERN",
    help="Default: any for a human; for an agent, those that it opened.",
)
@click.option(
    "--acts-for",
    multiple=True,
    metavar="PATTERN",
    help="The humans whom an agent may act for. Default: anyone, unverified.",
)
@click.option(
    "--signs-in",
    multiple=True,
    metavar="ROLE",
    help="For system:http: a role that it may give whoever signs in by OpenID Connect.",
)
@click.option("--org", default="", help="Policy reads it as context.org.")
@click.option("--expires", metavar="DURATION", help="Such as 45m, 12h or 30d. Default: never.")
@json_option
@asynchronous
async def make(
    actor: str,
    roles: tuple[str, ...],
    tools: tuple[str, ...],
    sessions: tuple[str, ...],
    acts_for: tuple[str, ...],
    signs_in: tuple[str, ...],
    org: str,
    expires: str | None,
    as_json: bool,
) -> None:
    """Make a key for ACTOR: human:NAME, agent:NAME, system:worker or system:http.

    Only the token goes to standard output. It takes REMIT_ROOT_SECRET, and Kafka, where the key's
    grant is recorded. The topics are created if they are missing.
    """
    checked_actor(actor)
    if roles and not actor.startswith("human:"):
        raise RemitError("Only humans hold roles.")
    if acts_for and not actor.startswith("agent:"):
        raise RemitError("Only agents act for humans.")
    if signs_in and actor != HTTP:
        raise RemitError(f"Only {HTTP} signs humans in.")
    http_roles(signs_in := _names(signs_in, "role"))  # refused here, before any topic is made
    expires_ms = None if expires is None else wall_clock() + duration_ms(expires, "--expires")
    roles, tools = _names(roles, "role"), _names(tools, "tool") or ("*",)
    sessions, settings = tuple(checked_name(s, "session") for s in sessions), Settings.load()
    settings.keyring()  # before any topic is made
    await asyncio.to_thread(begin_namespace, settings)
    is_begun = await asyncio.to_thread(prove_root_secret, settings)
    async with connect(settings) as client:
        if actor == HTTP and is_begun and not (await client.governor.control()).has_switched:
            raise RemitError(f"{HTTP} needs the newer format. First run: remit upgrade")
        key = await client.governor.issue(
            actor,
            roles=roles,
            tools=tools,
            sessions=sessions,
            org=org,
            expires_ms=expires_ms,
            acts_for=_names(acts_for, "human"),
            signs_in=signs_in,
        )
        grant = (await client.governor.control()).grants[key.id]
    if not is_begun:  # or REMIT_NAMESPACE is mistyped
        say(f"This is the first key of {settings.namespace}, which is a new namespace.", err=True)
    if as_json:
        print_json({"token": key.token, **msgspec.to_builtins(grant.terms)})
        return
    say(f"Made {key.id} in namespace {settings.namespace}: {_terms(grant)}.", err=True)
    click.echo(key.token)


@command.command("list")
@json_option
@asynchronous
async def list_keys(as_json: bool) -> None:
    """List the keys and their grants. No token is shown."""
    async with connect() as client:
        control = await client.governor.control()
    grants = [grant for key_id, grant in sorted(control.grants.items()) if key_id not in BUILT_IN]
    if as_json:
        print_json([msgspec.to_builtins(g.terms) | {"status": _status(control, g)} for g in grants])
    elif grants:
        rows = ((grant.key_id, _status(control, grant), _terms(grant)) for grant in grants)
        table([("KEY", "STATUS", "GRANT"), *rows])
    else:
        say("There are no keys. Make one with: remit key human:NAME --role admin")


@command.command()
@click.argument("key_id")
@json_option
@asynchronous
async def renew(key_id: str, as_json: bool) -> None:
    """Print a key's token under the root secret that is now in force.

    The key keeps its id and grant, and so its approvals and open operations. Nothing is recorded.
    """
    key_id = _id_in(key_id)
    async with connect() as client:
        keyring, control = await client.governor.in_force(), await client.governor.control()
        require_not_due(control.secret, client.settings.keyring(), wall_clock())
    if key_id in BUILT_IN or key_id not in control.grants:
        raise RemitError(f"There is no key {key_id}. See the ids with: remit key list")
    control.grant(key_id, wall_clock())  # refused if it is revoked or has expired
    if as_json:
        print_json({"key_id": key_id, "token": keyring.key(key_id).token})
        return
    say(f"This is {key_id} under root secret {keyring.number}.", err=True)
    click.echo(keyring.key(key_id).token)


@command.command()
@click.argument("key_id")
@human_verb
async def revoke(key_id: str, human: str | None, as_json: bool) -> None:
    """Void a key for good, by an id such as agent:support:1.

    It takes the key of a human with the admin role, or else the root secret.
    """
    key_id = _id_in(key_id)
    async with connect() as client:
        governor, settings = client.governor, client.settings
        if key_id not in (await governor.control()).grants:
            raise RemitError(f"There is no key {key_id}. See the ids with: remit key list")
        if governor.keyring and not (settings.key or settings.dev):
            root = governor.keyring.root
            heard = await acknowledged(settings, governor.change, Revoked(key_id), root)
        else:
            heard = await acknowledged(settings, client.human(human).revoke, key_id)
    said = f"Revoked {key_id}. {acknowledgement(heard)}"
    conclude(as_json, {"revoked": key_id, "acknowledged": heard}, said)


def _id_in(given: str) -> str:
    """A pasted token's secret must not be echoed."""
    return ":".join(given.strip().split(":")[:3])


def _names(given: tuple[str, ...], what: str) -> tuple[str, ...]:
    return tuple(checked_name(name.strip(), what) for each in given for name in each.split(","))


def duration_ms(text: str, option: str) -> int:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,5}) ?([smhd])", text.strip().lower())):
        raise RemitError(f"{option} takes a duration such as 45m, 12h or 30d, not {text!r}.")
    return int(found[1]) * _UNITS_MS[found[2]]


def _status(control: Control, grant: Grant) -> str:
    if grant.key_id in control.revoked:
        return "revoked"
    return "expired" if grant.has_expired(wall_clock()) else "live"


def _terms(grant: Grant) -> str:
    terms = grant.terms
    if is_http(grant):
        until = f"; until {moment(terms.expires_ms)}" if terms.expires_ms else ""
        return f"signs in {', '.join(sorted(sign_in_roles(grant))) or 'nobody'}{until}"
    parts = {
        "roles": "" if grant.is_agent else ", ".join(terms.roles) or "none",
        "tools": ", ".join(terms.tools) if grant.is_agent else "",
        "sessions": ", ".join(terms.sessions),
        "acts for": ", ".join(terms.acts_for),
        "org": terms.org,
        "until": moment(terms.expires_ms) if terms.expires_ms else "",
    }
    return "; ".join(f"{name} {value}" for name, value in parts.items() if value)
