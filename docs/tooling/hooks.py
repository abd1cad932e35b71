"""What MkDocs does to each page, so that one text serves both the repository and the site."""

import re

_LINK_OUT_OF_DOCS = re.compile(r"\[([^\]]+)\]\(\.\./[^)]*\)")


def on_page_markdown(markdown: str, **_: object) -> str:
    """The site has no source files, so a link to one becomes plain text."""
    return _LINK_OUT_OF_DOCS.sub(r"\1", markdown)
