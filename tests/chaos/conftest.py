import pytest

from tests.support.stack import LocalStack


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models):
    home = tmp_path_factory.mktemp("split")
    with LocalStack(
        home, models.server.url, split=True, RETINUE_EXECUTION__OUTPUT_CHARACTERS="6000000"
    ) as stack:
        yield stack
