"""An app whose receiver is a file. It imports only what remit-client has."""

import os
from pathlib import Path

import pydantic

import remit

NAME = "tests.client.office:app"

app = remit.App("office", policy="office.cedar")


def received():
    return Path(os.environ["OFFICE"]).read_text().splitlines()


def _receive(line):
    with Path(os.environ["OFFICE"]).open("a") as file:
        file.write(f"{line}\n")


@app.internal(timeout=60)
async def file_letter(text: str, copies: int = 1) -> str:
    _receive(f"{text[:10]} {len(text)}")
    return text * copies


@app.internal(timeout=60)
async def unlock(password: pydantic.SecretStr) -> None:
    _receive(password.get_secret_value())


@app.external(timeout=60)
async def post(to: str) -> str:
    _receive(to)
    return to
