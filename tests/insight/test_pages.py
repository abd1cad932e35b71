import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["drift.md", "precedents.md"])
def test_the_examples_on_the_page_run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
