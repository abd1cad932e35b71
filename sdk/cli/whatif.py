from pathlib import Path

import click

from remit.cli.common import json_option, print_json
from remit.cli.layout import pairs, say, table
from remit.cli.learning import EFFECTS, count, current_trust, policy_argument, policy_in, sign_off
from remit.cli.timeline import SHORT_KEY
from remit.insight.trust import WHATIF_SESSIONS
from remit.insight.whatif import WhatIf
from remit.policy.contracts.manifest import Manifest
from remit.schemas.control import Applied
from remit.streams.settings import Settings

_EXAMPLES = 3
_RUNS_SHOWN = 20


@click.command("whatif")
@policy_argument
@click.option(
    "--sessions",
    type=click.IntRange(1),
    default=WHATIF_SESSIONS,
    show_default=True,
    help="Replay this many of the newest.",
)
@json_option
def command(files: tuple[Path, ...], sessions: int, as_json: bool) -> None:
    """Replay whole sessions under the Cedar in POLICY, and list what would differ.

    Several files are one policy. It changes nothing.
    """
    policy = policy_in(files)
    report = current_trust().whatif(policy, sessions=sessions)
    if as_json:
        print_json(report)
        return
    print_whatif(report)
    if firsts := report.divergences:
        click.echo()
        say("Where each run first diverges:")
        rows = (
            (it.key[:SHORT_KEY], f"{it.session}, step {it.step}: {it.tool} is {EFFECTS[it.after]}")
            for it in firsts[:_RUNS_SHOWN]
        )
        table(rows, indent=2)
        if firsts[_RUNS_SHOWN:]:
            say(f"and {len(firsts) - _RUNS_SHOWN:,} more, which --json lists", lead="  ")
    sign_off(report.algorithm, report.caveat)


def under(app: Applied, settings: Settings) -> WhatIf:
    return current_trust(settings).whatif(app.policy, tools=Manifest.of(app))


def print_whatif(it: WhatIf) -> None:
    replayed = f"{count(it.calls, 'call')} in {count(it.sessions, 'session')}"
    changed = f"{count(it.changed_calls, 'call')} in {count(len(it.divergences), 'run')}"
    say(
        f"Replayed {replayed} under policy {it.policy_version}: "
        f"{changed if it.changes else 'nothing'} would change."
    )
    say(f"Approvals asked for: {it.approvals_before:,} -> {it.approvals_after:,}")
    earlier = sum(len(change.calls) for change in it.earlier_changes)
    notes = {
        "Calls that earlier releases have already changed (see --json)": earlier,
        "Sessions left out as erased or unreadable": it.unreadable_sessions,
        "Older sessions left out (see remit whatif --sessions)": it.older_sessions,
        "Imported runs left out, as no policy judged them": it.imported_runs,
    }
    for note in filter(notes.get, notes):
        say(f"{note}: {notes[note]:,}")
    for change in it.changes:
        click.echo()
        after = f"held for {change.needs}" if change.needs else EFFECTS[change.after]
        say(
            f"{EFFECTS[change.before]} -> {after} by {change.rule}: "
            f"{count(len(change.calls), 'call')} in {count(change.runs, 'run')}"
        )
        examples = change.calls[:_EXAMPLES]
        table(((c.key[:SHORT_KEY], f"{c.tool} {pairs(c.args, 40)}") for c in examples), indent=2)
