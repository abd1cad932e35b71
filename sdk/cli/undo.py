import sys

import click

from remit.cli import finding
from remit.cli.cards import print_status
from remit.cli.common import human_verb, print_json
from remit.cli.layout import say, table
from remit.cli.timeline import SHORT_KEY
from remit.projections.queries.views import OperationRecord, Views
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect


@click.command("undo")
@click.argument("key")
@click.option("--task", "whole_task", is_flag=True, help="Every write of its task, last first.")
@human_verb
async def command(key: str, whole_task: bool, human: str | None, as_json: bool) -> None:
    """Reverse the operation whose key begins KEY. With --task, KEY may also name a session.

    It follows each undo until it ends or needs a human, and exits with 1 if any write that was
    meant still stands. Asking twice undoes once. It takes the operator role.
    """
    async with finding.current_views() as views, connect(views.settings) as client:
        op = await _target(views, key, whole_task)
        first = await client.human(human).undo(op.session, op.key, whole_task=whole_task)
        undos = []
        following: str | None = first
        while following:
            undo = await finding.at_rest(views, following, None)
            undos.append(await views.plain(undo))
            if not as_json:
                print_status(undos[-1])
            ours = await _of_task(views, op) if whole_task else [op, undo]
            later = (it.key for it in ours if it.undoes and it.sequence > undo.sequence)
            following = next(later, None) if undo.status == "executed" else None
    undone = {it.undoes for it in ours if it.status == "executed"}
    standing = [it for it in ours if _is_effect(it) and it.key not in undone]
    if as_json:
        print_json({"undos": undos, "standing": [it.key for it in standing]})
    elif standing:
        say("Not undone:")
        table(((it.key[:SHORT_KEY], it.tool, f"step {it.name}") for it in standing), indent=2)
    sys.exit(1 if standing else 0)


def _is_effect(op: OperationRecord) -> bool:
    return op.status == "executed" and op.safety != "read" and not (op.undoes or op.is_notice)


async def _of_task(views: Views, op: OperationRecord) -> list[OperationRecord]:
    everything = await finding.operations(views, op.session)
    return [it for it in everything if (it.agent, it.task) == (op.agent, op.task)]


async def _target(views: Views, key: str, whole_task: bool) -> OperationRecord:
    if not await views.session(key):
        return await finding.operation(views, key)
    if not whole_task:
        raise RemitError(f"{key} is a session. Give an operation's key, or add --task.")
    effects = filter(_is_effect, await finding.operations(views, key))
    tasks = {(op.agent, op.task): op for op in effects}
    if len(tasks) != 1:
        raise RemitError(
            f"{key} has {len(tasks)} tasks with writes. Find an operation's key with: remit show"
        )
    return tasks.popitem()[1]
