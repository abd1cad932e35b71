"""Reading a file that a person wrote."""

from pathlib import Path

from remit.schemas.errors import RemitError, explain_os_error


def read_text(path: Path, kind: str = "") -> str:
    """`kind`, such as "policy", is what an error calls the file."""
    named = f"the {kind} {path}" if kind else path
    try:
        with explain_os_error(f"Cannot read {named}"):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path, kind) from None


def not_utf8(path: Path, kind: str) -> RemitError:
    named = f"The {kind} {path}" if kind else path
    return RemitError(f"{named} is not UTF-8. Save it as UTF-8.")
