from typing import Any

import click

from remit.cli import finding
from remit.cli.cards import report_answer
from remit.cli.common import human_verb, print_json
from remit.cli.layout import say
from remit.policy.contracts.edits import read_as
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.streams.client.connection import Client, connect
from remit.streams.client.supervisor import Supervisor

# Each answer, and the options that go with it.
_ANSWERS = {
    "happened": ("result", "attempt"),
    "did_not_happen": ("no_retry", "attempt"),
    "confirmed": ("result",),
    "bounced": ("note", "after_success"),
    "dismiss": ("note",),
    "extend": ("steps", "money", "tokens", "seconds", "note"),
    "take_over": ("note",),
    "cancel": ("note",),
}
_STOP_ENDS = {"extend": "may go on", "take_over": "is yours to finish", "cancel": "is cancelled"}
_MORE = click.IntRange(min=1)


@click.command("resolve")
@click.argument("key")
@click.option("--happened", is_flag=True, help="The receiver has it.")
@click.option("--result", metavar="VALUE", help="With --happened or --confirmed: the result.")
@click.option("--did-not-happen", is_flag=True, help="The receiver lacks it. It is sent again.")
@click.option("--no-retry", is_flag=True, help="With --did-not-happen: fail it instead.")
@click.option("--attempt", type=_MORE, help="Refuse unless this attempt is the one in doubt.")
@click.option("--confirmed", is_flag=True, help="The receiver has finished an accepted write.")
@click.option("--bounced", is_flag=True, help="It came back. Its limits are freed, for good.")
@click.option("--after-success", is_flag=True, help="With --bounced: although it was confirmed.")
@click.option(
    "--dismiss", is_flag=True, help="Close a duplicate, a late bounce or a standing write."
)
@click.option("--extend", is_flag=True, help="Let a stopped task go on.")
@click.option("--steps", type=_MORE, help="With --extend: this many more steps.")
@click.option(
    "--money", type=_MORE, help="With --extend: this much more money, in cents or the like."
)
@click.option("--tokens", type=_MORE, help="With --extend: this many more tokens.")
@click.option("--seconds", type=_MORE, help="With --extend: this much more time.")
@click.option("--take-over", is_flag=True, help="End a stopped task, to finish it by hand.")
@click.option("--cancel", is_flag=True, help="End a stopped task. Only a saga is undone.")
@click.option("--note", help="Why, or the answer to a stopped task's question.")
@human_verb
async def command(key: str, human: str | None, as_json: bool, **options: Any) -> None:
    """Settle a doubt, an accepted write, an incident or a stopped task, by the start of its KEY.

    Check the receiver first: a wrong --did-not-happen repeats the write. It takes the operator
    role.
    """
    given = {name: value for name, value in options.items() if value not in (None, False)}
    answers = [name for name in _ANSWERS if given.pop(name, False)]
    if len(answers) != 1:
        raise click.UsageError(f"Give one of {', '.join(map(_flag, _ANSWERS))}.")
    [answer] = answers
    if stray := given.keys() - _ANSWERS[answer]:
        raise click.UsageError(f"{_flag(min(stray))} does not go with {_flag(answer)}.")
    async with finding.current_views() as views, connect(views.settings) as client:
        if "result" in given:
            given["result"] = await _result(views, client, key, given["result"])
        settle = _answer_stop if answer in _STOP_ENDS else _settle_operation
        await settle(views, client.human(human), key, answer, given, as_json)


async def _result(views: Views, client: Client, key: str, text: str) -> Json:
    op = await finding.operation(views, key)
    tool = (await client.governor.control()).versions[op.tool_version]
    return read_as("--result", tool.results.notation, text)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


async def _settle_operation(
    views: Views, human: Supervisor, key: str, answer: str, given: dict[str, Any], as_json: bool
) -> None:
    op = await finding.operation(views, key)
    if answer == "dismiss":
        await human.dismiss(op.session, op.key, **given)
        await report_answer(views, op, "Dismissed.", as_json)
        return
    if answer == "confirmed":
        await human.confirm(op.session, op.key, result=given.get("result"))
        await report_answer(views, op, "Confirmed.", as_json)
        return
    if answer == "bounced":
        await human.bounce(op.session, op.key, reason=given.pop("note", ""), **given)
        await report_answer(views, op, "Recorded.", as_json)
        return
    await human.resolve(
        op.session,
        op.key,
        given.get("attempt", op.attempt),
        happened=answer == "happened",
        result=given.get("result"),
        retry="no_retry" not in given,
    )
    await report_answer(views, op, "Resolved.", as_json)


async def _answer_stop(
    views: Views, human: Supervisor, key: str, answer: str, given: dict[str, Any], as_json: bool
) -> None:
    if not ((found := await views.stopped(key)) and found.stop):
        raise RemitError(f"No stopped task's id begins {key!r}. Find it with: remit inbox")
    session, stop = found.session, found.stop
    await getattr(human, answer)(session, stop.task, agent=stop.agent, stop=stop.stop, **given)
    if as_json:
        print_json({"stop": stop.stop, "session": session, "task": stop.task, "answer": answer})
    else:
        say(f"The task {stop.task} {_STOP_ENDS[answer]}.")
