"""The `remit` command. Each verb is the `command` of the module with its name, loaded when used."""

import sys
from importlib import import_module

import click

from remit.schemas.errors import RemitError

VERBS = {
    "Run": {
        "new": "Write a small app with a policy and a test.",
        "demo": "See Remit govern a shop, start to finish.",
        "dev": "Run an app on local Kafka and Redis.",
        "serve": "Run roles against any cluster.",
        "doctor": "Check the cluster, and say how to mend it.",
        "key": "Make, list or revoke keys.",
        "passkey": "Enrol, list or remove humans' passkeys.",
    },
    "Deploy": {
        "prove": "Prove what agents can do alone, and an app's promises.",
        "plan": "Show what applying an app would change.",
        "apply": "Put an app's tools and policy in force.",
        "backfill": "Give a newly declared past the earlier calls.",
        "secret": "Rotate the root secret, or print its public key.",
        "rollout": "Try a policy or an agent in shadow, then widen it.",
        "upgrade": "Switch the namespace to this release's format.",
    },
    "Supervise": {
        "inbox": "List what waits for a human.",
        "approve": "Approve a pending operation.",
        "reject": "Reject a pending operation.",
        "away": "Lend your roles to a stand-in for a time.",
        "resolve": "Settle an ambiguous operation or a stopped task.",
        "undo": "Reverse an operation or a task.",
        "close": "Close a session for good.",
        "assign": "Give an agent a duty, once or on a schedule.",
        "unassign": "End an agent's duty.",
        "delegate": "Let an agent act for you in a task.",
        "undelegate": "Take a delegation back.",
        "halt": "Stop new attempts.",
        "resume": "Lift a halt.",
    },
    "Inspect": {
        "find": "Search operations in every session, or export them.",
        "show": "Show a session or an operation.",
        "why": "Trace an effect back to its causes.",
        "diff": "Compare two artifacts.",
        "tail": "Follow decisions as they are made.",
        "views": "List views with their version, lag and digest.",
        "rebuild": "Rebuild views from offset zero.",
        "verify": "Check the log, or an exported bundle.",
        "export": "Write out a session or a namespace.",
        "archive": "Copy sealed history to the blob store, and trim Kafka.",
        "legal-hold": "Place, release or list legal holds, which stop retention.",
        "restore": "Put an exported namespace into an empty cluster.",
        "repair": "Pardon what was signed under a mistyped secret.",
        "adopt-blobs": "Go on with a blob store that was replaced or lost keys.",
        "erase": "Forget a person.",
    },
    "Learn": {
        "import": "Take in recorded runs.",
        "whatif": "Replay history under another policy.",
        "drift": "Compare two runs or two cohorts.",
        "predict": "Find precedents for a run or an action.",
        "suggest": "Propose rules that supervision has earned.",
        "eval": "Test an agent against a regression set.",
    },
    "Connect": {
        "mcp": "Govern MCP servers through a gateway.",
    },
}


class _Remit(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [verb for verbs in VERBS.values() for verb in verbs]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"remit.cli.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for purpose, verbs in VERBS.items():
            with formatter.section(purpose):
                formatter.write_dl([(verb.ljust(8), text) for verb, text in verbs.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except RemitError as error:
            from remit.cli.complaints import complain

            complain(error)
            sys.exit(1)


@click.group(cls=_Remit, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="remit")
def main() -> None:
    """An agent proposes. Remit decides, acts once, and keeps the receipts."""
