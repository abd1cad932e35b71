"""`python -m remit.console.openapi` prints the API's description, with no server running."""

import json
from importlib.metadata import version

from fastapi.openapi.utils import get_openapi

from remit.console.service import ROUTERS

if __name__ == "__main__":
    routes = [route for router in ROUTERS for route in router.routes]
    print(json.dumps(get_openapi(title="Remit", version=version("remit"), routes=routes), indent=2))
