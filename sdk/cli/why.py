import click

from remit.cli.causes import print_graph, print_trajectory
from remit.cli.common import asynchronous, json_option, print_json
from remit.insight.provenance import trajectories, why
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError


@click.command("why")
@click.argument("key")
@click.option("--steps", is_flag=True, help="List each run of its task, step by step, instead.")
@json_option
@asynchronous
async def command(key: str, steps: bool, as_json: bool) -> None:
    """Trace the operation KEY back to its approver, rule, facts, decision and inputs.

    The start of a key will do. What Remit did not see for itself is marked: [asserted] is
    someone's word, and [inferred] follows only from order or from other evidence.
    """
    async with Views() as views:
        await views.catch_up()
        op = await views.operation(key)
        if op is None:
            raise RemitError(f"No operation's key begins {key!r}. Find it with: remit show SESSION")
        decisions = [decided.decision for decided in await views.decisions(op.session)]
        vault = views.settings.vault()
    if not steps:
        graph = why(decisions, op.key, vault)
        print_json(graph) if as_json else print_graph(graph)
        return
    runs = [
        it for it in trajectories(decisions, vault) if (it.agent, it.task) == (op.agent, op.task)
    ]
    if as_json:
        print_json(runs)
    else:
        for run in runs:
            print_trajectory(run)
