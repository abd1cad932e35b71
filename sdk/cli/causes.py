"""A context graph as a tree of text, and a trajectory as a table."""

import shutil
import textwrap

import click

from remit.cli.common import printable
from remit.cli.layout import moment, pairs, say, table
from remit.insight.provenance import Edge, Graph, Node, Trajectory
from remit.schemas.hashing import Json
from remit.text.display import cut

_VALUE_CHARS = 70
_TEXT_CHARS = 280
_DEEPEST_INDENT = 8
_LEAST_WIDTH = 30

# The fields worth a line for each kind of node. The JSON has them all.
_SHOWN = {
    "effect": ("args", "result", "reason"),
    "operation": ("args", "reason"),
    "attempt": ("reason",),
    "human": ("args", "reason", "happened"),
    "rule": ("reason",),
    "proposal": ("on_behalf_of", "user_verified", "verified_by", "confidence"),
    "run": ("labels",),
    "hand-off": ("input",),
    "ending": ("note",),
    "facts": (),
    "notes": (),
    "remark": ("confidence",),
    "outcome": ("by", "note"),
    "verdict": ("reasons",),
}
_GIST = ("text", "source", "decided", "tool", "status", "rule", "outcome", "by", "facts", "name")
_KNOWN_BY = {
    "report": "as its worker reported",
    "probe": "as a probe found",
    "human": "on a human's word",
}


def print_graph(graph: Graph, margin: str = "") -> None:
    nodes = {node.id: node for node in graph.nodes}
    causes: dict[str, list[Edge]] = {node.id: [] for node in graph.nodes}
    for edge in graph.edges:
        causes[edge.source].append(edge)
    told: set[str] = set()

    def tell(node: Node, words: str, lead: str, indent: str) -> None:
        _hang(words, lead, indent + "  ")
        if node.id in told:
            return
        told.add(node.id)
        edges = causes[node.id]
        for name, value in _lines(node):
            stem = f"{indent}{'│' if edges else ' '} "
            _hang(name + _shown(value), stem, stem + "  ", 1 if name == "result: " else 4)
        for edge in edges:
            target, is_last = nodes[edge.target], edge is edges[-1]
            label = "" if edge.basis == "observed" else f" [{edge.basis}]"
            branch, stem = ("└─ ", "   ") if is_last else ("├─ ", "│  ")
            further = (indent + stem)[: 3 * _DEEPEST_INDENT]
            title = f"{target.title}, as above" if target.id in told else _title(target)
            tell(target, f"{edge.relation} {title}{label}", indent + branch, further)

    root = nodes[graph.root]
    known_by = _KNOWN_BY.get(root.contents.get("evidence", ""))
    say(f"session {graph.session}, {moment(root.at_ms, '%Y-%m-%d %H:%M:%S')}", lead=margin)
    tell(root, _title(root) + (f", {known_by}" if known_by else ""), margin, margin)
    if graph.omitted:
        say(f"{graph.omitted:,} more distant inputs are left out.")


def _hang(text: str, first: str, rest: str, most_lines: int = 4) -> None:
    """Wrap beside the tree's stems, so that no text can pass for a branch of its own."""
    wrapper = textwrap.TextWrapper(
        max(shutil.get_terminal_size().columns, len(rest) + _LEAST_WIDTH),
        initial_indent=first,
        subsequent_indent=rest,
        max_lines=most_lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )
    click.echo(wrapper.fill(printable(text)))


def _title(node: Node) -> str:
    contents = node.contents
    match node.kind:
        case "effect" | "operation":
            return f"{node.title} {node.id[:8]}: {contents['status']}"
        case "rule":
            return f"rule {node.title}, policy {contents['policy_version'][:8]}"
        case "human" if "role" in contents:
            return f"{node.title}, as {contents['role']}"
        case "attempt" if "worker" in contents:
            return f"{node.title} to {contents['worker']}"
    return node.title


def _lines(node: Node) -> list[tuple[str, Json]]:
    contents = node.contents
    if node.kind in ("facts", "notes"):
        return [("", contents[node.kind])]
    names = _SHOWN.get(node.kind, contents)
    fields = contents.get("body", {}) if node.kind == "remark" else {}
    fields = fields | {name: contents.get(name) for name in names}
    return [(f"{name}: ", value) for name, value in fields.items() if _has_content(value)]


def _has_content(value: Json) -> bool:
    return value is not None and value not in ("", [], (), {})


def _shown(value: Json) -> str:
    text = value if isinstance(value, str) else pairs(value, _VALUE_CHARS)
    return cut(text, _TEXT_CHARS)


def print_trajectory(run: Trajectory) -> None:
    say(f"run {run.run} of {run.task}, by {run.agent}: chain ends at {run.steps[-1].hash[:16]}")
    if run.dropped:
        summary = f" Summary: {_shown(run.summary.contents['body'])}" if run.summary else ""
        say(f"The first {run.dropped:,} steps are left out.{summary}")
    rows = []
    for step in run.steps:
        body = step.contents.get("body")
        contents = step.contents | (body if isinstance(body, dict) else {})
        gist = [_shown(contents[name]) for name in _GIST if _has_content(contents.get(name))]
        kind = step.kind + " (override)" * step.override
        about = (step.operation or "")[:8]
        rows.append((str(step.number), step.basis, kind, about, ", ".join(gist[:2])))
    table(rows, indent=2)
