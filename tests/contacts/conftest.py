import pytest

from tests.support.channels import Receiver


@pytest.fixture
async def receiver(stack, tenant):
    with Receiver() as receiver:
        await receiver.serve(stack, tenant)
        yield receiver
