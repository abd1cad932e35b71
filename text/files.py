"""Reading a file that a person wrote."""

from pathlib import Path

from remit.schemas.errors import RemitError


def read_text(path: Path, kind: str = "") -> str:
    """`kind`, such as "policy", is what an error calls the file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        named = f"the {kind} {path}" if kind else path
        raise RemitError(f"Cannot read {named}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise not_utf8(path, kind) from None


def not_utf8(path: Path, kind: str) -> RemitError:
    named = f"The {kind} {path}" if kind else path
    return RemitError(f"{named} is not UTF-8. Save it as UTF-8.")
