pytest_plugins = ["tests.servers", "tests.cluster"]
