"""Decisions as `tail` and `show` print them: as JSON, or one line to an event."""

from remit.cli.layout import moment, say
from remit.projections.phrases import SHORT_KEY as SHORT_KEY
from remit.projections.phrases import Narrator
from remit.projections.phrases import entry as entry
from remit.schemas.hashing import Json

_VERB_WIDTH = 9


class Timeline:
    """Prints entries, under a heading whenever the session or the day changes."""

    def __init__(self, *, everything: bool = False) -> None:
        self._narrator, self._heading = Narrator(everything=everything), ""

    def print(self, entry: Json) -> None:
        for line in self._narrator.lines(entry):
            self._line(entry, *line)

    def _line(self, entry: Json, key: str, verb: str, text: str) -> None:
        heading = f"{moment(entry['now_ms'], '%Y-%m-%d')}  {entry['session']}"
        if heading != self._heading:
            say(entry["session"], lead=heading.removesuffix(entry["session"]))
            self._heading = heading
        lead = f"  {moment(entry['now_ms'], '%H:%M:%S')}  {key[:SHORT_KEY]:{SHORT_KEY}}  "
        if len(verb) > _VERB_WIDTH:
            say(f"{verb} {text}", lead=lead)
        else:
            say(text, lead=f"{lead}{verb:{_VERB_WIDTH}}  ")
