"""What a human typed, as the value that they meant."""

from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, parse


def is_text(name: str, args: Json, properties: Json) -> bool:
    """Such an argument is typed as it stands, and any other as JSON."""
    return isinstance(args.get(name), str) or properties.get(name, {}).get("type") == "string"


def json_or_text(text: str) -> Json:
    try:
        return parse(text.encode())
    except (RefusalError, ValueError):
        return text
