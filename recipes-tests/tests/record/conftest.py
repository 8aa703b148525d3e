import pytest

from support.commands import wait_until
from support.ways import Live, Script


@pytest.fixture(params=[Live, Script], ids=["live", "script"])
def way(request, device):
    device.guest.run("rm -f /tmp/busy")
    yield request.param(device)
    wait_until(lambda: device.leftovers() == [], 20)
