"""An app whose receiver is a file in the worker's /tmp, and an agent that calls it."""

from pathlib import Path

import remit

app = remit.App("till", policy=Path(__file__).parents[1] / "streams/till.cedar")
CALLS = 8


@app.external
async def pay(number: int) -> int:
    with Path("/tmp/paid").open("a") as file:  # noqa: ASYNC230
        file.write(f"{number}\n")
    return number


if __name__ == "__main__":
    with remit.connect_blocking() as client:
        for number in range(CALLS):
            with client.task(f"ticket-{number}") as run:
                run.step("pay").call("pay", number=number)
