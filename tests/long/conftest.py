import pytest

from tests.support.stack import LocalStack


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models):
    """Without memory, which has no part in these tests and would double the cost of each of their turns."""
    with LocalStack(
        tmp_path_factory.mktemp("long"), models.server.url, RETINUE_MEMORY__ENABLED="false"
    ) as stack:
        yield stack
