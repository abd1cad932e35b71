"""Write the generated pages: `python -m docs.tooling`."""

import sys

from docs.tooling.events import undescribed
from docs.tooling.markdown import WORDS_FILE
from docs.tooling.pages import GENERATED

for path, text in GENERATED.items():
    path.write_text(text(), encoding="utf-8")
if missing := undescribed():
    lines = "".join(f'\n{field} = "..."' for field in missing)
    sys.exit(f"Describe these fields in {WORDS_FILE}, then run this again:{lines}")
