import re
import sys
import time
from typing import Any

import click

from remit.cli.common import json_option, print_json, printable
from remit.projections.search.finding import MAX_PAGE, Found, Search
from remit.projections.search.index import SearchIndex
from remit.projections.search.query import Query
from remit.projections.search.tables import Form, lines_of
from remit.schemas.errors import RemitError
from remit.streams.settings import Settings

_TELL_EVERY_S = 5
_MOST_CHARS = 60  # of one value
_NAMED = re.compile(r"[^\W\d][\w.]*=")


@click.command("find")
@click.argument("words", nargs=-1, metavar="[WORD|FIELD=VALUE]...")
@click.option("--tool", metavar="NAME", help="Only this tool's calls.")
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("--approver", metavar="NAME", help="Only those that this human approved.")
@click.option("--outcome", metavar="STATUS", help="Such as executed, denied or pending.")
@click.option("--session", metavar="NAME", help="Only in this session.")
@click.option("--since", metavar="TIME", help="From this date or time. With no zone, in UTC.")
@click.option("--until", metavar="TIME", help="Before this date or time.")
@click.option("--month", metavar="MONTH", help="In 2026-11, last or this, by UTC.")
@click.option("--csv", "form", flag_value="csv", help="Print every match as CSV.")
@click.option("--jsonl", "form", flag_value="jsonl", help="Print every match as JSON Lines.")
@click.option("--limit", type=click.IntRange(1, MAX_PAGE), help="Matches on a page: 20.")
@click.option("--after", metavar="CURSOR", help="Go on from where the last page ended.")
@json_option
def command(
    words: tuple[str, ...],
    form: Form | None,
    limit: int | None,
    after: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Find operations in every session, newest first.

    A word is looked for in arguments, facts and the names of sessions, tasks and steps.
    FIELD=VALUE, such as vendor=V-17 or facts.owed=120, must be a field's whole value.
    """
    if form and (limit or after or as_json):
        raise RemitError(f"--{form} prints every match, so it takes no --limit, --after or --json.")
    query, index = Query(" ".join(map(_quoted, words)), **filters), SearchIndex(Settings.load())
    index.catch_up(progress=_Progress())
    with index.connect() as db:
        search = Search(db, index.vault, query)
        if form:
            _export(search, form)
        else:
            found = search.page(after, limit or 20)
            print_json(found) if as_json else _print(found)
        if unread := search.unread():
            _tell(f"{unread:,} more could not be searched: the blob store lacks their data.")
            sys.exit(1)


def _quoted(word: str) -> str:
    """The shell has taken the quotes off."""
    name = named[0] if (named := _NAMED.match(word)) else ""
    value = word.removeprefix(name).replace('"', "")
    return f'{name}"{value}"' if " " in value or not value else name + value


class _Progress:
    def __init__(self) -> None:
        self._told_s = time.monotonic()

    def __call__(self, share: float) -> None:
        if time.monotonic() - self._told_s > _TELL_EVERY_S:
            self._told_s = time.monotonic()
            _tell(f"Indexing the log: {share:.0%}. The next search goes on from here.")


def _export(search: Search, form: Form) -> None:
    out, count = sys.stdout.buffer, 0
    is_terminal = out.isatty()
    for line in lines_of(search, form):
        out.write((printable(line.rstrip("\r\n")) + "\n" if is_terminal else line).encode())
        count += 1
    out.flush()
    if count == (form == "csv"):
        _tell(f"Nothing matches. {search.all_that_was_searched()}")


def _print(found: Found) -> None:
    from remit.cli.layout import moment, pairs, say, table

    for it in found.items:
        when = moment(round(it.time.timestamp() * 1000))
        approved = f", approved by {' and '.join(it.approved_by)}" if it.approved_by else ""
        table([(it.key[:8], when, f"{it.tool} {it.outcome} in {it.session}{approved}")])
        say(it.args if isinstance(it.args, str) else pairs(it.args, _MOST_CHARS), lead=" " * 10)
    if not found.total:
        say(f"Nothing matches. {found.searched}")
    elif found.next:
        say(f"{len(found.items)} of {found.total:,} are shown. For all, add --csv. For more, add:")
        click.echo(f"--after={found.next}")
    else:
        say(f"{found.total:,} found.")


def _tell(text: str) -> None:
    click.echo(printable(text), err=True)
