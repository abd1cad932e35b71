import ast
import re
from pathlib import Path

import remit

PAGE = Path(__file__).parents[2] / "docs" / "provenance.md"


async def test_the_examples_on_the_page_run(client, run, history, bank):
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    names = {"remit": remit, "client": client, "run": run, "history": history}
    code = compile("\n".join(examples), PAGE, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    await eval(code, names)
    assert bank.amounts == [4_000]
