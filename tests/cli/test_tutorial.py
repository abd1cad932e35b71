"""docs/tutorial.md, followed from top to bottom: each line that it shows is really printed."""

import re
import subprocess

from remit.infra.process import Child
from tests.cli.terminal import REMIT, Terminal, clean_environment, until
from tests.cluster import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def lines(text):
    return [" ".join(line.split()) for line in re.sub(r"\d\d:\d\d:\d\d", "", text).splitlines()]


def make_the_edits(folder):
    *quoted, added_test = blocks("python")
    written = "".join(file.read_text() for file in folder.iterdir() if file.is_file())
    assert [each for each in quoted + blocks("cedar") if each not in written] == []

    source = (folder / "app.py").read_text()
    for hunk in blocks("diff")[0].split("\n\n"):
        before = "".join(line[1:] + "\n" for line in hunk.splitlines() if line[0] == " ")
        assert source.count(before) == 1
        source = source.replace(before, "".join(line[1:] + "\n" for line in hunk.splitlines()))
    (folder / "app.py").write_text(source)
    with (folder / "test_app.py").open("a") as tests:
        tests.write(f"\n\n{added_test}")


def test_the_tutorial_pays_three_refunds_once_each(tmp_path):
    Terminal(clean_environment(), tmp_path)("new", "support")
    remit = Terminal(clean_environment(), tmp_path / "support")
    make_the_edits(remit.cwd)  # at the start, which saves a restart: they touch only order A3
    dev = Child("dev", [*REMIT, "dev", "app"], tmp_path, cwd=remit.cwd, env=remit.env)
    dev.start()
    waiting_agent = None
    try:
        dev.wait_until(lambda: "\nready" in dev.output())
        for command, shown in re.findall(r"\$ (.*)\n([^$]*)", "".join(blocks("console"))):
            if command.endswith("&"):
                waiting_agent = subprocess.Popen(command.split()[:-1], cwd=remit.cwd, env=remit.env)
                [card] = until(lambda: remit.json("inbox")["items"])
                continue
            if is_approval := command.startswith("remit approve"):  # no terminal can say yes here
                command += f" --binding {card['operation']['binding']}"
            result = remit.run("sh", "-c", command)
            printed = "\n".join(lines(result.stdout))
            assert [it for it in lines(shown) if it not in printed] == [], printed + result.stderr
            if is_approval:
                assert waiting_agent.wait(120) == 0
    finally:
        if waiting_agent:
            waiting_agent.kill()
            waiting_agent.wait()
        dev.stop()
