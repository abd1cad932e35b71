import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from remit.cli.changing import acknowledged, acknowledgement
from remit.cli.common import asynchronous, json_option, print_json
from remit.cli.key import duration_ms
from remit.cli.layout import conclude, moment, say
from remit.insight.audit.stragglers import stragglers
from remit.kernel.partition.ports import wall_clock
from remit.schemas.errors import RemitError
from remit.schemas.rotation import WindowClosed
from remit.streams.attestation_check import AttestationCheck
from remit.streams.checks.root_secret import prove_root_secret
from remit.streams.client import rotating
from remit.streams.client.connection import Client, connect
from remit.streams.kafka.decider_group import has_deciders
from remit.streams.settings import Settings


@click.group("secret")
def command() -> None:
    """Rotate the root secret, with no downtime.

    \b
    1. Restart all that has the root secret, with the new one as REMIT_ROOT_SECRET
       and the earlier ones as REMIT_OLD_ROOT_SECRETS.
    2. remit secret rotate --window 7d
    3. Within the window, hand out new tokens: remit key renew KEY_ID
    """


@asynccontextmanager
async def _connected(*, needs_deciders: bool = False) -> AsyncIterator[Client]:
    settings = Settings.load()
    await asyncio.to_thread(prove_root_secret, settings)
    if needs_deciders and not await asyncio.to_thread(has_deciders, settings):
        raise RemitError("Nothing was changed: this takes a running decider.")
    async with connect(settings.model_copy(update={"public_key": None})) as client:
        yield client


async def _vouch(client: Client) -> None:
    """On a connection that hears only the secret in force, since the last one may be stolen."""
    public_key = (await client.governor.in_force()).signing_key.public
    async with connect(client.settings.model_copy(update={"public_key": public_key})) as checking:
        await rotating.vouch(checking)


@command.command()
@json_option
@asynchronous
async def status(as_json: bool) -> None:
    """Show the secret in force, and keys that have yet to move."""
    async with _connected() as client:
        control, settings = await client.governor.control(), client.settings
    keyring, (number, ends_ms) = settings.keyring(), control.secret
    public_key, is_open = keyring.at(number).signing_key.public, wall_clock() < ends_ms
    late = await asyncio.to_thread(stragglers, settings, control) if number > 1 else []
    trusted = await asyncio.to_thread(
        AttestationCheck(settings, keyring.at(1).signing_key.public).trusted
    )
    found = {
        "number": number,
        "public_key": public_key,
        "window_ends_ms": ends_ms if is_open else None,
        "keys_to_renew": late,
        "is_rotation_due": number < keyring.number or len(trusted.keys) > 1,
    }
    if as_json:
        print_json(found)
        return
    say(f"Root secret {number} is in force in {settings.namespace}. Its public key is:")
    click.echo(f"  {public_key}")
    if is_open:
        say(f"Keys of secret {number - 1} work until {moment(ends_ms)}.")
    elif number > 1:
        say("Every earlier secret is retired.")
    if late:
        say(f"These keys last signed with an earlier secret: {', '.join(late)}")
    if found["is_rotation_due"]:
        say("A rotation is yet to be finished: remit secret rotate --window DURATION")


@command.command()
@click.option(
    "--window",
    required=True,
    metavar="DURATION",
    help="How long keys of the old secret go on working, such as 12h or 7d. After a leak, 0.",
)
@json_option
@asynchronous
async def rotate(window: str, as_json: bool) -> None:
    """Put the new root secret in force. If it is cut short, run it again."""
    window_ms = 0 if window.strip() == "0" else duration_ms(window, "--window")
    async with _connected(needs_deciders=True) as client:
        before, keyring = (await client.governor.control()).secret, client.settings.keyring()
        if keyring.number == 1:
            raise RemitError(
                "There is no new secret. Set REMIT_ROOT_SECRET to it, and move the present one to "
                "the end of REMIT_OLD_ROOT_SECRETS, here and for every decider."
            )
        if keyring.number > before.number + 1:
            raise RemitError(
                f"Nothing was changed: root secret {before.number} is in force, and "
                f"REMIT_OLD_ROOT_SECRETS lists {keyring.number - 1}. Take out those after it, "
                "which were never in force, here and for every decider."
            )
        was_open = wall_clock() < before.window_ends_ms
        if is_due := before.number < keyring.number:
            if window_ms and was_open:
                raise RemitError(
                    "Nothing was changed: the last rotation's window is open until "
                    f"{moment(before.window_ends_ms)}. To end it now: remit secret retire"
                )
            await rotating.rotate(client, window_ms)
        elif was_open and not window_ms:  # a leak that was found during the window
            await client.governor.change(WindowClosed(), keyring.root)
        await _vouch(client)
        number, ends_ms = (await client.governor.control()).secret
    is_open = wall_clock() < ends_ms
    keys = f"work until {moment(ends_ms)}" if is_open else "no longer work"
    said = (
        f"Root secret {number} {'is now' if is_due else 'was already'} in force, and every "
        f"partition has cut over. Keys of the last one {keys}. "
        "Give each a new token with `remit key renew`."
    )
    if not is_due:
        said += f" To replace secret {number} itself, begin at step 1 of `remit secret --help`."
    found = {"number": number, "changed": is_due, "window_ends_ms": ends_ms if is_open else None}
    conclude(as_json, found, said)


@command.command()
@json_option
@asynchronous
async def retire(as_json: bool) -> None:
    """End the window now. Keys of the last secret stop working."""
    async with _connected() as client:
        governor = client.governor
        in_force = (await governor.control()).secret
        rotating.require_not_due(in_force, client.settings.keyring(), wall_clock())
        if (number := in_force.number) == 1:
            raise RemitError("There has been no rotation, so there is no secret to retire.")
        root = (await governor.in_force()).root
        heard = await acknowledged(client.settings, governor.change, WindowClosed(), root)
    said = f"Root secret {number - 1} is retired. {acknowledgement(heard)}"
    conclude(as_json, {"retired": number - 1, "acknowledged": heard}, said)


@command.command()
@json_option
@asynchronous
async def vouch(as_json: bool) -> None:
    """Have readers with the public key accept the log so far.

    Run it once after a repair, and after an upgrade from 0.1.0, which attested no decision.
    """
    async with _connected(needs_deciders=True) as client:
        await _vouch(client)
    conclude(as_json, {"vouched": True}, "Readers with the public key now accept the log so far.")


@command.command("public-key")
@asynchronous
async def public_key() -> None:
    """Print the value for REMIT_PUBLIC_KEY. A reader follows later rotations by itself."""
    async with _connected() as client:
        click.echo((await client.governor.in_force()).signing_key.public)
