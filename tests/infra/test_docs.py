import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "local-servers.md"


def test_the_python_example_runs_as_written(tmp_path, monkeypatch, capsys):
    [example] = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert re.fullmatch(r"127\.0\.0\.1:\d+ redis://127\.0\.0\.1:\d+/0\n", capsys.readouterr().out)
