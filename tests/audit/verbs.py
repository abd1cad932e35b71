import asyncio
import json

from click.testing import CliRunner

from remit.cli import main
from tests.cluster import environment


async def cli(settings, *words, code=0, **env):
    run = CliRunner(env=environment(settings) | env).invoke
    result = await asyncio.to_thread(run, main, [*map(str, words)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in words else result.output
