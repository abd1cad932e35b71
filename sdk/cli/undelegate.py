import click

from remit.cli.common import human_verb
from remit.cli.delegate import agent_option, session_option
from remit.cli.layout import conclude
from remit.streams.client.connection import connect


@click.command("undelegate")
@click.argument("task")
@agent_option
@session_option
@human_verb
async def command(
    task: str, agent: str, session: str | None, human: str | None, as_json: bool
) -> None:
    """Take back the delegation to TASK. Someone else's takes the operator role."""
    agent = agent.removeprefix("agent:")
    async with connect() as client:
        await client.human(human).undelegate(task, agent=agent, session=session)
    said = f"Took back the delegation to task {task}. Attempts already leased may still land."
    conclude(as_json, {"session": session or task, "agent": agent, "task": task}, said)
