"""Templates. All that passes through one is escaped, and its invisible characters are spelt out."""

import json
import time
from datetime import UTC, datetime
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from remit.console.web.visitors import csrf_token, link
from remit.policy.contracts.units import Unit, money_text, title_of, unit_of
from remit.projections.phrases import SHORT_KEY
from remit.text.display import capacity_of, literal, pairs, printable, roles_needed, still_needed

_EXCERPT = 100
_SPANS_S = (("d", 86_400), ("h", 3600), ("min", 60))
_TONES = {
    "good": "executed approved allowed completed passed success live resolved",
    "warn": "accepted pending held waiting stopped behind building retrying voided edited rollback "
    "unverified",
    "bad": "overdue bounced ambiguous escalated duplicate "
    "denied failed failure rejected refused incident missing",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """A template whose name begins with _ is part of a page, and leaves the notices for it."""
    is_page = not template.startswith("_")
    common = {
        "app": request.app.state.backend.app.name,
        "namespace": request.app.state.backend.client.settings.namespace,
        "me": caller.grant if (caller := getattr(request.state, "caller", None)) else None,
        "control": getattr(request.state, "control", None),
        "is_behind": getattr(request.state, "is_behind", False),
        "csrf": csrf_token(request),
        "notices": request.session.pop("notices", ()) if is_page else (),
    }
    return HTMLResponse(_templates.get_template(template).render(common | context), status)


def visible(value: object) -> object:
    """A right-to-left override, say, could make one account number look like another."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value), lines=True) if is_text else value


def words(name: str) -> str:
    spaced = name.replace("_", " ").replace(".undo", " (undo)")
    return spaced[:1].upper() + spaced[1:]


def _sentence(said: object) -> str:
    text = str(said or "").strip()
    return text and text[0].upper() + text[1:] + "." * text[-1].isalnum()


def _amount(value: object, unit: Unit | str = "") -> str:
    """In that unit, or in that of the field with that name."""
    unit = unit_of(unit) if isinstance(unit, str) else unit
    return unit.show(value) if type(value) is int else literal(value)


def _apart(value: object, other: object) -> str:
    """Two long texts may agree for pages, so each is shown from just before they differ."""
    if not (isinstance(value, str) and isinstance(other, str) and len(value) > _EXCERPT):
        return literal(value, _EXCERPT)
    alike = sum(1 for _ in takewhile(bool, map(eq, value, other)))
    start = max(alike - _EXCERPT // 4, 0)
    end = start + _EXCERPT
    return "…" * bool(start) + value[start:end] + "…" * (end < len(value))


def _span(duration_ms: float) -> str:
    seconds = max(int(duration_ms / 1000), 0)
    return next((f"{seconds // s} {unit}" for unit, s in _SPANS_S if seconds >= s), "<1 min")


def _moment(time_ms: int, form: str = "%Y-%m-%d %H:%M UTC") -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime(form)


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    finalize=visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["link"] = link
_templates.filters |= {
    "age": lambda time_ms: _span(time.time() * 1000 - time_ms),
    "amount": _amount,
    "apart": _apart,
    "indented": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "left": lambda time_ms: _span(time_ms - time.time() * 1000),
    "literal": literal,
    "moment": _moment,
    "name": lambda actor: actor.partition(":")[2] or actor,
    "pairs": pairs,
    "percent": lambda share: "\N{EN DASH}" if share is None else f"{share:.0%}",
    "roles_needed": roles_needed,
    "sentence": _sentence,
    "still_needed": still_needed,
    "capacity_of": capacity_of,
    "short": lambda key: key[:SHORT_KEY],
    "money": money_text,
    "title_of": title_of,
    "tone": lambda word: _TONE_OF.get(word.lower(), ""),
    "unit": unit_of,
    "words": words,
}
