import pytest

from tests.memory.keeper import Keeper


@pytest.fixture
async def keeper(stack, tenant):
    async with Keeper(stack, tenant) as keeper:
        yield keeper
