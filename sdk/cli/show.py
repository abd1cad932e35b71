import click

from remit.cli import finding
from remit.cli.cards import print_card, print_stop
from remit.cli.common import asynchronous, json_option, print_json
from remit.cli.timeline import Timeline, entry
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json


@click.command("show")
@click.argument("name")
@click.option("--all", "everything", is_flag=True, help="Include Remit's own bookkeeping.")
@json_option
@asynchronous
async def command(name: str, everything: bool, as_json: bool) -> None:
    """Show the timeline of the session NAME, or the operation whose key begins NAME."""
    async with finding.current_views() as views:
        found = await _find(views, name)
    if as_json:
        print_json(found)
        return
    if "stop" in found:
        print_stop(found["session"], found["stop"])
        return
    if "operation" in found:
        print_card(found["operation"])
        click.echo()
    timeline = Timeline(everything=everything)
    for each in found["decisions"]:
        timeline.print(each)


async def _find(views: Views, name: str) -> Json:
    if session := await views.session(name):
        return {"session": await views.plain(session), "decisions": await _entries(views, name, 0)}
    if op := await views.operation(name):
        entries = await _entries(views, op.session, op.sequence - 1)
        for each in entries:
            each["events"] = [it for it in each["events"] if it["data"].get("key") == op.key]
        return {
            "operation": await views.plain(op),
            "decisions": [e for e in entries if e["events"]],
        }
    if stopped := await views.stopped(name):
        return await views.plain(stopped)
    newest = ", ".join(each.name for each in (await views.sessions(limit=5)).items) or "none yet"
    raise RemitError(f"{name!r} is no session, and begins no key. The newest sessions: {newest}.")


async def _entries(views: Views, session: str, after: int) -> list[Json]:
    vault = views.settings.vault()
    return [entry(it.decision, vault) for it in await views.decisions(session, after=after)]
