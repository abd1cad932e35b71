"""An upstream server that says what answers.json tells it to, and notes each call in `asked`.

An answer is found by the method, then any name, URI or cursor. One with a `code` is an error.
"""

import json
import sys
from pathlib import Path

CAPABILITIES = {"tools": {}, "prompts": {}, "resources": {}}
ABOUT = {"capabilities": CAPABILITIES, "serverInfo": {"name": "canned", "version": "1"}}


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", **ABOUT}
    if method in ("tools/call", "prompts/get", "resources/read"):
        with Path("asked").open("a") as asked:
            print(json.dumps(params.get("uri") or params.get("arguments")), file=asked)
    which = [params[it] for it in ("name", "uri", "cursor") if it in params]
    missing = {"code": -32601, "message": "Method not found"}
    return json.loads(Path("answers.json").read_text()).get(" ".join([method, *which]), missing)


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            body = answer(request["method"], request.get("params") or {})
            reply = {"id": request["id"], "error" if "code" in body else "result": body}
            print(json.dumps({"jsonrpc": "2.0", **reply}), flush=True)
