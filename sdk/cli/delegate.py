import click

from remit.cli.common import human_verb, print_json
from remit.cli.halt import known_agents
from remit.cli.layout import say
from remit.streams.client.connection import connect

agent_option = click.option("--agent", metavar="NAME", required=True, help="Whose task it is.")
session_option = click.option("--session", metavar="NAME", help="Default: the task's name.")


@click.command("delegate")
@click.argument("task")
@agent_option
@session_option
@human_verb
async def command(
    task: str, agent: str, session: str | None, human: str | None, as_json: bool
) -> None:
    """Let an agent act for you in TASK and its children.

    Policy then sees your name in context.user, and context.user_verified is true. That lasts until
    `remit undelegate`, or until your key is revoked or expires.
    """
    agent = agent.removeprefix("agent:")
    async with connect() as client:
        key = await client.identity.key("human", human)
        await client.human(human).delegate(task, agent=agent, session=session)
        is_known = agent in known_agents(await client.governor.control())
    if as_json:
        print_json({"session": session or task, "agent": agent, "task": task, "by": key.actor})
        return
    say(f"In task {task}, agent:{agent} acts for {key.actor}, while the key {key.id} is live.")
    if not is_known:
        say(f"No agent called {agent} has a key yet. Check the spelling.", err=True)
