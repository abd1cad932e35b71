"""Each generated file, and what it should hold."""

from pathlib import Path

from docs.tooling import events, lifecycle, protocol

DOCS = Path(__file__).parents[1]
GENERATED = {
    DOCS / "protocol.md": protocol.page,
    DOCS / "events.md": events.page,
    DOCS / "lifecycle.md": lifecycle.page,
    DOCS / "lifecycle.svg": lifecycle.diagram,
}
