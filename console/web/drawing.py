"""Where each node of a context graph goes: the effect at the top left, its causes to the right."""

from dataclasses import dataclass
from graphlib import TopologicalSorter

from remit.insight.provenance import Edge, Graph, Node
from remit.schemas.provenance import Basis

WIDTH, HEIGHT = 248, 46
_COLUMN, _ROW, _MARGIN = WIDTH + 52, HEIGHT + 14, 10


@dataclass(frozen=True, slots=True)
class Box:
    """`edge` is the one that placed it, whose relation is its caption."""

    node: Node
    edge: Edge | None
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Drawing:
    boxes: list[Box]
    lines: list[tuple[str, Basis]]  # an SVG path, and its edge's basis
    width: int
    height: int


def draw(graph: Graph) -> Drawing:
    """Each node hangs from the deepest one that points at it, so every line runs rightwards."""
    incoming: dict[str, list[Edge]] = {node.id: [] for node in graph.nodes}
    for edge in graph.edges:
        incoming[edge.target].append(edge)
    sources = {name: [edge.source for edge in edges] for name, edges in incoming.items()}
    depths: dict[str, int] = {}
    for name in TopologicalSorter(sources).static_order():
        depths[name] = max((depths[source] + 1 for source in sources[name]), default=0)
    holding = {
        name: max(edges, key=lambda edge: depths[edge.source], default=None)
        for name, edges in incoming.items()
    }
    hanging: dict[str | None, list[Node]] = {}
    for node in graph.nodes:
        hanging.setdefault(it.source if (it := holding[node.id]) else None, []).append(node)

    boxes: dict[str, Box] = {}
    row, waiting = 0, hanging[None][::-1]
    while waiting:
        node = waiting.pop()
        x, y = _MARGIN + depths[node.id] * _COLUMN, _MARGIN + row * _ROW
        boxes[node.id] = Box(node, holding[node.id], x, y)
        waiting += hanging.get(node.id, [])[::-1]
        row += node.id not in hanging
    lines = [(_path(boxes[edge.source], boxes[edge.target]), edge.basis) for edge in graph.edges]
    width = max(box.x for box in boxes.values()) + WIDTH + _MARGIN
    return Drawing(list(boxes.values()), lines, width, 2 * _MARGIN + (row - 1) * _ROW + HEIGHT)


def _path(source: Box, target: Box) -> str:
    x, y, to_y = source.x + WIDTH, source.y + HEIGHT // 2, target.y + HEIGHT // 2
    if target.x - source.x > _COLUMN:  # past other columns, by the gap above the target's row
        return f"M{x} {y}h14V{target.y - 7}H{target.x - 12}V{to_y}H{target.x}"
    if target.edge and target.edge.source != source.node.id:  # apart from the holder's own line
        return f"M{x} {y + 8}h{14 + source.y // _ROW % 3 * 4}V{to_y + 8}H{target.x}"
    return f"M{x} {y}h32V{to_y}H{target.x}"
