"""What the verbs that learn from history share."""

import functools
from collections.abc import Iterable
from pathlib import Path

import click

from remit.apps.app import read_policy
from remit.cli.layout import say
from remit.insight.history.listing import choices_for
from remit.insight.runs import Run
from remit.insight.traces import BadLine, read_runs
from remit.insight.trust import FOLDER, Cohort, Trust
from remit.schemas.errors import RemitError, explain_os_error
from remit.streams.settings import Settings

FOUND_A_CHANGE = 3  # the exit code for CI, apart from an error's 1 and a mistaken option's 2
EFFECTS = {"go": "allowed", "hold": "held", "deny": "denied"}
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_QUIET_S = 3
_MOST_RUNS = 100_000

policy_argument = click.argument("files", metavar="POLICY...", nargs=-1, required=True, type=FILE)


def policy_in(files: Iterable[Path]) -> str:
    """Joined as an app joins its policy and its packs', so that the versions agree."""
    return "\n".join(map(read_policy, files))


def current_trust(settings: Settings | None = None) -> Trust:
    trust = Trust(settings or Settings.load(), fresh_s=None)
    if not trust.catch_up(_QUIET_S):
        say("Indexing the history...", err=True)
        trust.catch_up()
    return trust


def refresh_history(settings: Settings) -> None:
    """If this machine has indexed any, so that it drops what was just erased."""
    if (settings.home / FOLDER).exists():
        current_trust(settings)


class Sources:
    """Runs, named by a file of traces, a cohort or a run's name. Files need no cluster."""

    @functools.cached_property
    def trust(self) -> Trust:
        return current_trust()

    def is_a_name(self, source: str) -> bool:
        return not (_is_file(source) or "=" in source)

    def runs(self, source: str) -> list[Run]:
        if self.is_a_name(source):
            return [self.trust.run(source)]
        if _is_file(source):
            return list(_runs_in(Path(source)))
        if found := self.trust.cohort(cohort := Cohort.parse(source), limit=_MOST_RUNS):
            return found
        with self.trust.store() as store:
            raise RemitError(f"No run has {source}. {choices_for(store, cohort)}".strip())


def _is_file(source: str) -> bool:
    try:
        return source.endswith((".json", ".jsonl")) or Path(source).is_file()
    except OSError:  # a cohort may be too long for a file's name
        return False


def _runs_in(path: Path) -> Iterable[Run]:
    """Unlike an import, a comparison must not quietly rest on part of a file."""
    with explain_os_error(f"Cannot read {path}"):
        for found in read_runs(path):
            if isinstance(found, BadLine):
                raise RemitError(str(found))
            yield found


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def sign_off(algorithm: str, caveat: str) -> None:
    click.echo()
    say(f"{caveat} ({algorithm})")
