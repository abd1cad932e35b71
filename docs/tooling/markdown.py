"""What the generated pages share."""

import inspect
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path

import remit.schemas.catalogue  # noqa: F401  (importing it registers every record)
from remit.schemas.model import FRAMED

WORDS_FILE = Path(__file__).with_name("descriptions.toml")
WORDS = tomllib.loads(WORDS_FILE.read_text(encoding="utf-8"))
NOTICE = "<!-- Generated from the code. Do not edit: run `python -m docs.tooling`. -->"


def page_of(parts: Sequence[str]) -> str:
    """The notice goes under the title, which MkDocs looks for on the first line."""
    return "\n\n".join(parts).replace("\n\n", f"\n\n{NOTICE}\n\n", 1) + "\n"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def summary(model: type) -> str:
    """Its entry under `[summaries]`, or else its docstring."""
    return WORDS["summaries"].get(model.__name__) or " ".join(inspect.getdoc(model).split())


def by_topic(base: type) -> dict[str, list[type]]:
    """The stored records of one kind, under the title that `[topics]` gives to their module."""
    topics: dict[str, list[type]] = {title: [] for title in WORDS["topics"].values()}
    for model in sorted(FRAMED, key=FRAMED.get):
        if issubclass(model, base):
            module = model.__module__.rpartition(".")[2]
            title = WORDS["topics"].get(module, module.replace("_", " ").capitalize())
            topics.setdefault(title, []).append(model)
    return {title: models for title, models in topics.items() if models}
