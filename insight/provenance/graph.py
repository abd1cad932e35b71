"""A context graph as plain data, for a page or a terminal to draw."""

from dataclasses import dataclass
from typing import Literal

from remit.schemas.hashing import Json
from remit.schemas.provenance import Basis

Kind = Literal[
    "effect",
    "attempt",
    "human",
    "rule",
    "facts",
    "notes",
    "proposal",
    "run",
    "hand-off",
    "ending",
    "origin",
    "operation",
    "query",
    "derived",
    "forecast",
    "remark",
    "outcome",
    "verdict",
]


@dataclass(frozen=True, slots=True)
class Node:
    """`title` and `contents` hold what agents and tools wrote: show them as text."""

    id: str
    kind: Kind
    title: str
    basis: Basis
    at_ms: int
    sequence: int
    contents: dict[str, Json]


@dataclass(frozen=True, slots=True)
class Edge:
    """Reads as: source, relation, target. It points from an effect towards its causes."""

    source: str
    relation: str
    target: str
    basis: Basis


@dataclass(frozen=True, slots=True)
class Graph:
    """It has no cycle. `omitted` counts the inputs that were left out to keep it small."""

    session: str
    root: str
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    omitted: int
