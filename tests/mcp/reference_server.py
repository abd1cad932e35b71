"""The reference filesystem server, from npm."""

from tests.npm import installed

PACKAGE, VERSION = "@modelcontextprotocol/server-filesystem", "2026.8.31"


def filesystem_server():
    """The path of its script."""
    return installed(PACKAGE, VERSION) / "node_modules" / PACKAGE / "dist" / "index.js"
