"""llama.cpp's OpenAI-compatible server, on loopback and on one thread."""

import re
import sys
from contextlib import contextmanager

import httpx

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import Child
from remit.infra.programs import conda_program


@contextmanager
def serving(weights, folder, *more):
    """Give the server's address."""
    package = "llama.cpp * cpu*" if sys.platform == "linux" else "llama.cpp"
    port = remembered_ports(folder, ["model"])["model"]
    options = f"--host {LOOPBACK} --port {port} --threads 1 --parallel 1 --ctx-size 4096 --metrics"
    command = [conda_program(package, "llama-server"), "--model", weights, *options.split(), *more]
    server = Child("llama-server", command, folder)
    server.start()
    try:
        server.wait_until(lambda: "server is listening" in server.output())
        yield f"http://{LOOPBACK}:{port}"
    finally:
        server.kill()


def tokens_written(url):
    """By the server's own count."""
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return int(re.search(r"^llamacpp:tokens_predicted_total (\d+)", metrics, re.MULTILINE)[1])
