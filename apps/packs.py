"""A part of an app that can be written, shipped and tested apart from it."""

from pathlib import Path

from remit.apps.app import App, beside_caller


class Pack(App):
    """It has an app's decorators. `app.include(pack)` takes all that they registered.

    `policy` is a fragment of Cedar, found beside the module that makes the pack. With none, the
    app's own policy must permit the pack's tools.
    """

    def __init__(self, name: str, *, policy: str | Path | None = None) -> None:
        super().__init__(name, policy="")
        self.fragments = [beside_caller(policy)] if policy else []
