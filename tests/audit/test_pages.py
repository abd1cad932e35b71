import ast
import re
import shlex
from pathlib import Path

import remit
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import running


def examples(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


async def test_the_examples_on_the_pages_run(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings, app = settings.model_copy(update={"seal_every_s": 0.1}), bank_app(bank := Bank())
    task, tool = examples("erasure.md", "python")
    exec(tool, {"app": remit.App("other", policy="none.cedar")})
    async with running(app, settings) as client:
        await eval(
            compile(task, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"client": client}
        )
        await cli(settings, "export", "ticket")  # returns once there is a seal
        for line in "".join(
            examples("evidence.md", "sh") + examples("erasure.md", "sh")
        ).splitlines():
            words = shlex.split(line.replace("$KEY", settings.sealing_key().public), comments=True)
            print(f"$ {line}\n{await cli(settings, *words[1:])}")
    assert bank.amounts == [500]
    assert settings.vault().blobs.names("keys/") == []
