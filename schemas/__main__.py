"""Write the `.avsc` files from the models: `python -m remit.schemas`."""

import json
from collections import defaultdict
from pathlib import Path

from remit.schemas.catalogue import BY_ID
from remit.schemas.hashing import Json

FOLDER = Path(__file__).resolve().with_name("avro")


def avsc_files() -> dict[str, str]:
    """Each file lists the schemas of one module. Each schema stands alone, as in a registry."""
    families = defaultdict(list)
    for _, schema in sorted(BY_ID.items()):
        families[schema.model.__module__.rpartition(".")[2]].append(_text(schema.avro))
    return {f"{name}.avsc": "[\n" + ",\n".join(texts) + "\n]\n" for name, texts in families.items()}


def _text(record: Json) -> str:
    """One line for each field, so that a change reads well in a diff."""
    head = json.dumps({name: each for name, each in record.items() if name != "fields"})[1:-1]
    fields = ",".join(f"\n      {json.dumps(field)}" for field in record["fields"])
    return f'  {{\n    {head},\n    "fields": [{fields}\n    ]\n  }}'


if __name__ == "__main__":
    for file, text in avsc_files().items():
        (FOLDER / file).write_text(text, encoding="utf-8")
