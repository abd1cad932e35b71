"""docs/lifecycle.md and its diagram, from the kernel's table of transitions."""

from math import hypot
from typing import get_args

from docs.tooling.markdown import WORDS, page_of, table
from remit.kernel.state.lifecycle import TRANSITIONS
from remit.kernel.state.rows import FINAL, UNSENT
from remit.schemas.operations import Status

STATUSES = get_args(Status)

INTRODUCTION = """# The life of an operation

An operation is one proposed call. It begins as `proposed`, and each [event](events.md) below moves
it to another status, until it reaches a final one. The diagram shows the usual paths, and the
second table has them all.

![The statuses of an operation, and the events that lead from one to the next](lifecycle.svg)

A small refund goes straight down the middle. A large one goes by way of `pending`. If its worker
crashes in mid-call, it goes by way of `ambiguous`. A read needs no lease, so it goes from
`approved` straight to `executed`. A write that [finishes later](confirmations.md) goes by way of
`accepted`, and can become `bounced` even from `executed`."""

LATE_REPORT = """One move is not in the table. If a worker reports a success however late, the
operation becomes `executed` from any status but `bounced`, since the write did happen.
If it finishes later, it becomes `accepted` from any status that is not final."""

# Only the layout is chosen here. Each arrow's label, and its right to exist, come from the table.
PLACES = {
    "fetching": (100, 90),
    "proposed": (380, 90),
    "pending": (600, 180),
    "waiting": (100, 180),
    "reserving": (100, 270),
    "approved": (380, 270),
    "ambiguous": (100, 430),
    "executing": (380, 430),
    "executed": (380, 560),
    "accepted": (640, 520),
    "bounced": (860, 560),
    "denied": (860, 50),
    "withdrawn": (860, 110),
    "rejected": (860, 180),
    "expired": (860, 250),
    "failed": (860, 430),
}
ANY_UNSENT = "unsent"  # the frame around those statuses
FRAME_RIGHT, FRAME_BOTTOM = 690, 320
ARROWS = {
    "proposed": ["fetching", "pending", "waiting", "approved"],
    "fetching": ["proposed"],
    "pending": ["approved", "rejected", "expired"],
    "waiting": ["approved"],
    "approved": ["reserving", "executing"],
    "reserving": ["approved"],
    "accepted": ["executed", "bounced"],
    "executing": ["accepted", "executed", "approved", "ambiguous", "failed"],
    "ambiguous": ["executing", "approved", "executed"],
    ANY_UNSENT: ["denied", "withdrawn", "failed"],
}
HALF_WIDTH, HALF_HEIGHT = 54, 18

HEAD = f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 940 600" width="940" height="600"
 font-family="system-ui, sans-serif" font-size="13" text-anchor="middle" fill="#1f2933">
<title>The statuses of an operation</title>
<marker id="tip" viewBox="0 0 10 10" refX="10" refY="5" markerWidth="9" markerHeight="9"
 orient="auto"><path d="M0 0L10 5L0 10z" fill="#52606d"/></marker>
<rect width="940" height="600" fill="white"/>
<rect x="20" y="20" width="{FRAME_RIGHT - 20}" height="{FRAME_BOTTOM - 20}" rx="12" fill="none"
 stroke="#9aa5b1" stroke-dasharray="6 4"/>
<text x="36" y="44" text-anchor="start" font-style="italic">No write is on its way</text>"""


def _label(source: str, target: str) -> str:
    sources = UNSENT if source == ANY_UNSENT else {source}
    events = [
        event.__name__
        for event, move in TRANSITIONS.items()
        if move.target == target and sources <= set(move.sources)
    ]
    assert events, f"The diagram has an arrow from {source} to {target}, but no event does that."
    return events[0]


def _arrow(source: str, target: str) -> str:
    x2, y2 = PLACES[target]
    x1, y1 = PLACES.get(source, (FRAME_RIGHT, min(y2, FRAME_BOTTOM - 20)))
    dx, dy = x2 - x1, y2 - y1
    in_box = 1 / max(abs(dx) / HALF_WIDTH, abs(dy) / HALF_HEIGHT)  # of the line, at each end
    start, end = 0 if source == ANY_UNSENT else in_box, 1 - in_box
    aside = 8 / hypot(dx, dy) if source in ARROWS.get(target, ()) else 0  # of the arrow back

    def at(along: float) -> tuple[int, int]:
        return round(x1 + dx * along + dy * aside), round(y1 + dy * along - dx * aside)

    x, y = at((start + end) / 2)
    anchor = "middle"
    if dx == 0:
        x, anchor = (x + 6, "start") if dy > 0 else (x - 6, "end")
        y += 25 if aside else 0
    elif dy == 0:
        y += -6 if dx > 0 else 16
    text = f'x="{x}" y="{y}" text-anchor="{anchor}" stroke="white" stroke-width="5"'
    return (
        '<path d="M{} {}L{} {}" stroke="#52606d" marker-end="url(#tip)"/>'.format(
            *at(start), *at(end)
        )
        + f'<text {text} paint-order="stroke">{_label(source, target)}</text>'
    )


def _box(status: str) -> str:
    x, y = PLACES[status]
    colours = {"executed": "#d3f2dd", "ambiguous": "#fde0dc", "pending": "#fdeecb"}
    return (
        f'<rect x="{x - HALF_WIDTH}" y="{y - HALF_HEIGHT}" width="{2 * HALF_WIDTH}" '
        f'height="{2 * HALF_HEIGHT}" rx="8" fill="{colours.get(status, "#eef1f4")}" '
        f'stroke="#1f2933" stroke-width="{2.5 if status in FINAL else 1}"/>'
        f'<text x="{x}" y="{y + 5}" font-size="15">{status}</text>'
    )


def diagram() -> str:
    arrows = (_arrow(source, target) for source, targets in ARROWS.items() for target in targets)
    return "\n".join([HEAD, *arrows, *map(_box, STATUSES), "</svg>\n"])


def page() -> str:
    meanings = ([f"`{it}`", WORDS["statuses"][it], "Yes" * (it in FINAL)] for it in STATUSES)
    moves = (
        [
            f"[{event.__name__}](events.md#{event.__name__.lower()})",
            ", ".join(f"`{it}`" for it in STATUSES if it in move.sources),
            f"`{move.target}`"
            + (f". One that is `{move.unless}` stays so." if move.unless else ""),
        ]
        for event, move in TRANSITIONS.items()
    )
    statuses = table(["Status", "Means", "Final"], meanings)
    transitions = table(["Event", "From", "To"], moves)
    parts = [INTRODUCTION, "## Statuses", statuses, "## Transitions", transitions, LATE_REPORT]
    return page_of(parts)
