import pkgutil

import remit


def test_every_top_level_folder_is_a_subpackage():
    found = {module.name for module in pkgutil.iter_modules(remit.__path__)}
    assert found >= {"schemas", "policy", "kernel", "streams", "outbox", "projections", "infra"}
