"""Fields that an app marks personal: finding them in a value, and whose they are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json
from remit.storage.personal import Path, token_for
from remit.storage.schema_nodes import branches_of, item_of, member_of
from remit.storage.subjects import Subject
from remit.storage.vault import Vault

MARK = "x-remit-personal"  # the field that holds the subject, or empty for the value itself
MAX_SUBJECTS = 500  # in one value, since each is a key to fetch


class Marked(NamedTuple):
    path: Path
    text: str
    field: str
    subject: Json  # what that field holds


def marks_of(schema: Json) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get(MARK), str):
        yield schema[MARK]
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from marks_of(part)


def has_personal(schema: Json) -> bool:
    return next(marks_of(schema), None) is not None


def marked_in(schema: Json, value: Json, args: Json = None) -> Iterator[Marked]:
    """A subject's field is looked for beside the value, then further out, then in `args`."""

    def visit(
        value: Json, nodes: list[Json], path: Path, around: list[Json], field: str | None
    ) -> Iterator[Marked]:
        nodes = branches_of(nodes, schema)
        field = next((node[MARK] for node in nodes if isinstance(node.get(MARK), str)), field)
        if isinstance(value, str) and value and field is not None:
            subject = next((it[field] for it in around if field in it), None) if field else value
            yield Marked(path, value, field, subject)
        elif isinstance(value, dict) and (nodes or field is not None):
            for name, it in value.items():
                own = [member_of(node, name) for node in nodes]
                yield from visit(it, own, (*path, name), [value, *around], field)
        elif isinstance(value, list) and (nodes or field is not None):
            for number, it in enumerate(value):
                own = [item_of(node, number) for node in nodes]
                yield from visit(it, own, (*path, number), around, field)

    return visit(value, [schema], (), [args] if isinstance(args, dict) else [], None)


def values_to_hide(marked: Sequence[Marked]) -> list[tuple[str, str]]:
    """Each subject and text."""
    for it in marked:
        require(
            type(it.subject) in (str, int) and str(it.subject).strip(),
            Refusal.INVALID_ARGUMENTS,
            f"a personal value is given, but not `{it.field}`, which says whose it is",
        )
    return [(str(it.subject), it.text) for it in marked]


def tokens_for(vault: Vault, values: Sequence[tuple[str, str]]) -> list[str]:
    """A subject gets a key on first use. It is the one that their own sessions are under."""
    subjects, blobs = {subject for subject, _ in values}, vault.blobs
    require(
        len(subjects) <= MAX_SUBJECTS,
        Refusal.PAYLOAD_TOO_LARGE,
        f"one value may hold the personal fields of {MAX_SUBJECTS} subjects",
    )
    assert blobs.namespace, "a subject belongs to a namespace"
    keys = {it: vault.key(Subject(blobs, blobs.namespace, it).enrol()) for it in subjects}
    return [token_for(text, keys[subject]) for subject, text in values]
