import click

from remit.cli.changing import acknowledged, acknowledgement
from remit.cli.common import human_verb, print_json
from remit.cli.layout import say, table
from remit.policy.control.state import Control
from remit.schemas.control import Halted
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect

agent_option = click.option("--agent", metavar="NAME", help="Only this agent.")
tool_option = click.option("--tool", metavar="NAME", help="Only this tool.")


@click.command("halt")
@agent_option
@tool_option
@click.option("--reason", default="", help="Kept in the log, in the clear.")
@click.option("--lock", "locked", is_flag=True, help="Only an admin can lift it. Takes that role.")
@human_verb
async def command(
    agent: str | None, tool: str | None, human: str | None, as_json: bool, **terms: object
) -> None:
    """Stop new attempts: for everything, one agent or one tool.

    It returns when every partition has acknowledged. Attempts already leased may still land.
    Operations wait, and go on after `remit resume`. It takes the operator role, on a key that
    reaches every session.
    """
    async with connect() as client:
        _require_known(await client.governor.control(), agent, tool)
        settings, halt = client.settings, client.human(human).halt
        heard = await acknowledged(settings, halt, agent=agent, tool=tool, **terms)
        report(await client.governor.control(), "Halted.", heard, as_json)


def known_agents(control: Control) -> set[str]:
    return {grant.name for grant in control.grants.values() if grant.is_agent}


def _require_known(control: Control, agent: str | None, tool: str | None) -> None:
    """A misspelt name would halt nothing, and look as if it had."""
    asked = [
        ("agent", agent and agent.removeprefix("agent:"), known_agents(control)),
        ("tool", tool, set(control.manifest.tools)),
    ]
    for kind, name, known in asked:
        if name is not None and name not in known:
            others = ", ".join(sorted(known)[:20]) or "none"
            raise RemitError(f"Nothing was halted: there is no {kind} {name}. Known: {others}.")


def report(control: Control, headline: str, is_acknowledged: bool, as_json: bool) -> None:
    halts = control.halts.values()
    if as_json:
        listed = [
            {"scope": h.scope, "name": h.name, "reason": h.reason}
            | ({"locked": True} if h.locked else {})
            for h in halts
        ]
        print_json({"acknowledged": is_acknowledged, "halts": listed})
        return
    say(f"{headline} {acknowledgement(is_acknowledged)}")
    say("Halts in force:" if halts else "No halt is in force.")
    table(((_what(halt), halt.reason) for halt in halts), indent=2)


def _what(halt: Halted) -> str:
    what = f"{halt.scope} {halt.name}" if halt.name else "everything"
    return f"{what} (locked)" if halt.locked else what
