import pytest

from remit.infra.folder import remembered_ports


@pytest.fixture
def port(tmp_path):
    return remembered_ports(tmp_path, ["free"])["free"]
