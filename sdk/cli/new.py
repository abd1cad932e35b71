import shlex
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from string import Template

import click

from remit.apps.app import App
from remit.cli.layout import say, table
from remit.schemas.errors import RemitError, explain_os_error


@click.command("new")
@click.argument("name", type=click.Path(path_type=Path))
def command(name: Path) -> None:
    """Write a small app, with its policy, an agent and tests, into the folder NAME."""
    folder, app_name = name, name.resolve().name
    App(app_name, policy="")  # refuses a name that no app may have
    files = dict(_files(resources.files("remit.cli") / "template", folder))
    if taken := [str(file) for file in files if file.exists()]:
        raise RemitError(f"{taken[0]} already exists, so nothing was written. Use another name.")
    with explain_os_error(f"Cannot write to {folder}"):
        for file, source in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            text = Template(source.read_text(encoding="utf-8")).substitute(name=app_name)
            file.write_text(text, encoding="utf-8")
    say(f"Wrote {', '.join(str(file.relative_to(folder)) for file in files)}. Next:")
    click.echo()
    say(f"cd {shlex.quote(str(folder))}", lead="  ")
    steps = [
        ("pytest", "# test it in memory"),
        ("remit dev app", "# run it, then in another terminal:"),
        ("python agent.py A1", "# a small refund is paid, once"),
        ("python agent.py A2", "# a large one waits for you in: remit inbox"),
    ]
    table(steps, indent=2)
    click.echo()
    say("Its tests include a gate for CI: remit eval run evals.jsonl app agent:work")


def _files(sources: Traversable, folder: Path) -> Iterator[tuple[Path, Traversable]]:
    for source in sorted(sources.iterdir(), key=str):
        if source.is_dir():
            yield from _files(source, folder / source.name)
        else:
            yield folder / source.name.removesuffix(".txt"), source
