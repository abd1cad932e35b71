import click

from remit.cli.common import human_verb, print_json
from remit.cli.layout import say, table
from remit.policy.control.passkeys import as_text
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect


@click.command("passkey")
@click.argument("name", required=False)
@click.argument("public_key", required=False)
@click.option("--remove", "removed", metavar="ID", help="Stop this passkey from counting.")
@human_verb
async def command(
    name: str | None, public_key: str | None, removed: str | None, human: str | None, as_json: bool
) -> None:
    """Enrol the passkey PUBLIC_KEY for the human NAME. With no arguments, list passkeys.

    They make it in the console, which gives them the text to send you. Be sure that it came from
    them. Enrolling and removing take an admin's key.
    """
    if bool(name) != bool(public_key) or (name and removed):
        raise RemitError("Give both NAME and PUBLIC_KEY, or else --remove ID.")
    async with connect() as client:
        if name and public_key:
            await client.human(human).enrol_passkey(name, public_key)
        elif removed:
            await client.human(human).remove_passkey(removed)
        control = await client.governor.control()
    if as_json:
        print_json(
            [
                {"id": id, "human": it.human, "public_key": as_text(it.passkey)}
                for id, it in control.passkeys.items()
            ]
        )
        return
    say("Passkeys:" if control.passkeys else "No passkey is enrolled.")
    table(((id, it.human, it.passkey.origin) for id, it in control.passkeys.items()), indent=2)
    known = {grant.actor for grant in control.grants.values()}
    for stranger in sorted({it.human for it in control.passkeys.values()} - known):
        say(f"{stranger} has no key yet. Check the spelling.", err=True)
