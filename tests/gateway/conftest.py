import httpx2
import pytest


@pytest.fixture
async def http(stack, tenant):
    headers = {"Authorization": f"Bearer {stack.token(tenant)}"}
    async with httpx2.AsyncClient(base_url=stack.endpoints["http"], headers=headers, timeout=100) as client:
        yield client
