"""The tests share their parsing processes, and each starts with an empty workspace and no index."""

import pytest

from tests.execution.index.indexed import Indexed


@pytest.fixture(scope="session")
async def shared(tmp_path_factory):
    async with Indexed(tmp_path_factory.mktemp("indexed")) as indexed:
        yield indexed


@pytest.fixture
def code(shared):
    return shared.clear()
