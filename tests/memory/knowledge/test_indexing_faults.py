import pytest

from tests.support.embeddings import embedding_server
from tests.support.knowledge import newest, put, search, send, settled
from tests.support.stack import LocalStack
from tests.support.tenants import delete_tenant, rows_holding
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]
MANY = "\n\n".join(f"# Part {number}\n\nThe code is c{number}x." for number in range(300))


@pytest.fixture(scope="module")
def embeddings():
    with embedding_server(64) as server:
        yield server


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, embeddings):
    settings = {
        "RETINUE_MEMORY__EMBEDDING__URL": embeddings.url,
        "RETINUE_MEMORY__EMBEDDING__MODEL": "first",
        "RETINUE_MEMORY__INDEX_FROM": "100",
    }
    with LocalStack(tmp_path_factory.mktemp("home"), models.server.url, split=True, **settings) as stack:
        yield stack


async def test_indexing_goes_on_after_a_killed_worker_and_a_new_model_embeds_again(stack, embeddings, tenant):
    embedded = []

    def kill_in_the_third_batch(texts):
        embedded.append(texts)
        if len(embedded) == 3:
            stack.kill("worker")

    embeddings.instead = kill_in_the_third_batch
    async with stack.client(tenant) as client:
        await send(client, "codes.md", MANY)
        await until(lambda: len(embedded) >= 3)
        assert (await newest(client, "codes.md")).indexed_passages < 300
        assert not (await search(client, "c7x")).hits
        # Memory restarts too, with another model, so the first batches have outdated vectors.
        stack.kill("memory")
        stack.environment["RETINUE_MEMORY__EMBEDDING__MODEL"] = "second"
        stack.up()
        assert (await settled(client, "codes.md")).indexed_passages == 300

        query = "SELECT passages FROM memory.collections WHERE tenant = %s AND model = indexed_model"
        assert await until(lambda: stack.sql(query, tenant)) == [(300,)]
        models = (
            "SELECT left(model, 6), count(*) FROM memory.passage_vectors WHERE tenant = %s GROUP BY model"
        )
        assert stack.sql(models, tenant) == [("second", 300)]
        for code in ("c7x", "c299x"):
            found = await search(client, code)
            assert (found.hits[0].text.split()[-1], found.degraded) == (f"{code}.", [])

        embedded.clear()
        embeddings.instead = embedded.append
        assert (await send(client, "codes.md", MANY)).unchanged
        assert not embedded


async def test_words_find_a_document_until_the_model_is_back_and_a_deleted_tenant_leaves_none(
    stack, embeddings, tenant
):
    embeddings.instead = lambda texts: (503, "")
    async with stack.client(tenant) as client:
        await put(client, "returns.md", "Send quokkas back within 30 days.")
        found = await search(client, "quokka")
        assert (len(found.hits), len(found.degraded)) == (1, 1)
        embeddings.instead = lambda texts: None

        async def is_embedded():
            return not (await search(client, "quokka")).degraded

        await until(is_embedded)
        await send(client, "codes.md", MANY)
    await delete_tenant(stack, tenant)
    assert rows_holding(stack, tenant, "quokka") == {"sessions.tenant_tombstones": 1}
