"""Memory stopped, its model missing or changed, and its switches off, on a stack of this file's own."""

import asyncio
import signal
import socket
import threading

import pytest

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.api.memory.v1.recall_pb2 import PrepareRecallRequest
from retinue.core.errors import FailedPrecondition
from retinue.models.scripted import Call
from tests.memory.client import MemoryClient, audience, claim, day, statements, texts
from tests.support.embeddings import embedding_server
from tests.support.journals import all_of, outcome
from tests.support.memories import block, remembered
from tests.support.models import cached_parts
from tests.support.stack import LocalStack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


NOTES = [
    "The heron nests by the weir.",
    "我下个月要去北京。",
    "Die Straßenbahn fährt nicht.",
    "Fix parseHttpHeader.",
]
QUERIES = ["heron", "北京", "strassenbahn", "parse_http_header"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models):
    with LocalStack(tmp_path_factory.mktemp("home"), models.server.url, split=True) as stack:
        yield stack


@pytest.fixture
async def memory(stack, tenant):
    async with MemoryClient(stack, tenant) as memory:
        yield memory
        await memory.forget(everything=True)


def restart_memory(stack, **settings):
    kept = {
        name: value for name, value in stack.environment.items() if not name.startswith("RETINUE_MEMORY__")
    }
    stack.environment = kept | {
        f"RETINUE_MEMORY__{name.upper()}": str(value) for name, value in settings.items()
    }
    stack.kill("memory")
    stack.up()


async def best(memory):
    return [(await memory.found(query))[0] for query in QUERIES]


async def whole(memory):
    return not (await memory.search("heron")).degraded


async def test_turns_go_on_while_memory_hangs_or_is_stopped_and_are_remembered_later(
    stack, tenant, client, model, memory
):
    stack.kill("memory", signal.SIGSTOP)
    hung = await outcome(client, "The heron nests by the weir.")
    stack.kill("memory")
    (event,) = await all_of(client, hung.session, "memory_recalled")
    assert (hung.status, list(event.degraded)) == ("completed", ["memory took more than 3 s"])
    assert "degraded" in block(model.seen[-1], "memory_recall")
    model.each_turn(Call("memory_search", {"query": "heron"}), "Done.")
    done = stack.run("ask", "Where?", tenant=tenant)
    assert (done.returncode, done.stdout, "recall was degraded" in done.stderr) == (0, "Done.\n", True)
    assert model.results[0].startswith("Memory was not searched")
    stack.up()

    async def both_kept():
        return {NOTES[0], "Where?"} <= set(await memory.found("heron"))

    await until(both_kept)


async def test_a_new_worker_extends_the_request_and_blocks_go_while_memory_cannot_vouch_for_them(
    stack, client, model, memory
):
    await memory.add(NOTES[0])
    await outcome(client, "Where is the heron?", session="talk")
    stack.kill("worker")
    stack.up()
    await outcome(client, "And the heron's nest?", session="talk")
    first, second = map(cached_parts, model.seen)
    assert second[: len(first)] == first

    stack.kill("memory")
    await outcome(client, "Is the heron there?", session="talk")
    stack.up()
    assert [seen.raw.count(NOTES[0].encode()) for seen in model.seen] == [1, 1, 0]
    assert "degraded" in block(model.seen[-1], "memory_recall")


async def test_without_a_model_words_are_found_and_a_new_model_of_another_size_loses_nothing(
    stack, client, model, memory, tmp_path
):
    await memory.add(*NOTES[:2])
    await memory.add_item(claim("Likes herons"))
    restart_memory(stack, embedding__model=tmp_path)
    assert "cannot be loaded" in (await memory.add(*NOTES[2:])).degraded[0]
    result = await remembered(stack, client, "Does anything nest by the weir?")
    (event,) = await all_of(client, result.session, "memory_recalled")
    assert ("cannot be loaded" in event.degraded[0], NOTES[0] in block(model.seen[-1], "memory_recall")) == (
        True,
        True,
    )
    before, found = await memory.export(), await best(memory)
    assert found[1:] == NOTES[1:]

    with embedding_server(64) as server:
        server.instead = lambda asked: (503, "") if NOTES[0] in asked else None
        restart_memory(stack, embedding__model="small", embedding__url=server.url, embedding__api_key="k")
        assert "still being embedded" in (await memory.search("heron")).degraded[0]
        assert (await best(memory))[1:] == NOTES[1:]
        server.instead = lambda asked: None
        await until(lambda: whole(memory))
        assert stack.sql("SELECT DISTINCT vector_dims(vector) FROM memory.vectors") == [(64,)]
        assert (await memory.found("the heron nests", ranking=pb.RANKING_SEMANTIC))[0] == NOTES[0]
        assert (await memory.export(), server.keys) == (before, {"Bearer k"})

        for trouble in ((500, ""), (200, "<html>"), (200, '{"data": []}')):
            server.instead = lambda asked, trouble=trouble: trouble
            assert "the server of the embedding model small" in (await memory.search("weir")).degraded[0]
        server.instead, server.dimensions = lambda asked: None, 32
        changed = await memory.search("北京")
        assert (texts(changed.hits)[0], len(changed.degraded)) == (NOTES[1], 1)


async def test_old_vectors_get_their_tokens_and_a_multilingual_model_is_one_setting(stack, tenant, memory):
    async def pending():
        return (await memory.api.GetEmbeddingStatus(pb.GetEmbeddingStatusRequest())).pending

    async def is_embedded():
        return not await pending()

    restart_memory(stack)
    notes = ["The rent is going up in autumn.", "Our flight leaves at six.", "The cat has stopped eating."]
    await memory.add(*notes)
    stored = "SELECT length(tokens) FROM memory.vectors WHERE tenant = %s ORDER BY entry"
    before = stack.sql(stored, tenant)
    stack.kill("worker")
    stack.sql("UPDATE memory.vectors SET tokens = NULL WHERE tenant = %s", tenant)
    found = await memory.search("When does the plane depart?")
    assert (texts(found.hits)[0], found.degraded, await pending()) == (notes[1], [], 3)
    restart_memory(stack)
    await until(is_embedded)
    assert stack.sql(stored, tenant) == before

    restart_memory(stack, embedding__model="multilingual")
    await until(is_embedded)
    questions = ["房租要涨多少", "飞机几点起飞", "猫怎么了"]
    assert [(await memory.found(question))[0] for question in questions] == notes


async def test_a_query_is_embedded_before_the_worker_asks_and_only_once(stack, client, model, memory):
    with embedding_server(64) as server:
        restart_memory(stack, embedding__model="small", embedding__url=server.url)
        await memory.add(NOTES[0], conversation="forgotten")
        await memory.add("The heron flew off.")
        embedded, turn = [], audience()
        server.instead = embedded.extend
        await memory.worker.PrepareRecall(PrepareRecallRequest(audience=turn, message="heron"))
        assert len((await memory.recall("heron", turn)).hits) == 2
        assert embedded.count("heron") == 1

        # Sessions may still be backing off from the memory that was killed, and drops what it cannot send.
        answers, is_embedded = [], threading.Event()
        server.instead = lambda asked: is_embedded.set() if "Where is the heron?" in asked else None

        async def is_embedded_for_a_new_turn():
            answers.append(await client.ask("Where is the heron?"))
            return await asyncio.to_thread(is_embedded.wait, 1)

        stack.kill("worker", signal.SIGSTOP)
        try:
            await until(is_embedded_for_a_new_turn)
            await memory.forget(conversation="forgotten")
        finally:
            stack.kill("worker", signal.SIGCONT)
        for answer in answers:
            assert (await answer.result()).status == "completed"
        assert "The heron flew off." in block(model.seen[0], "memory_recall")
        assert not any(NOTES[0].encode() in seen.raw for seen in model.seen)


async def test_a_download_that_hangs_is_waited_for_only_so_long(stack, memory):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stack.environment["HF_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        restart_memory(stack, embedding__model="retinue/slow", model_wait_seconds=0.5)
        del stack.environment["HF_ENDPOINT"]
        added, found = await memory.add(*NOTES), await memory.search("heron")
        assert [*added.degraded, *found.degraded] == [
            "the model retinue/slow is still downloading or loading"
        ] * 2
        assert await best(memory) == NOTES


async def test_a_large_partition_gets_an_index_that_starves_no_search(stack, tenant, memory):
    def indexes():
        return stack.sql("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname LIKE 'near\\_%%'")

    # Once PostgreSQL knows how few these rows are, it rightly sorts them instead of using the index.
    stack.sql("ALTER TABLE memory.vectors SET (autovacuum_enabled = false)")
    stack.sql("DELETE FROM pg_statistic WHERE starelid = CAST('memory.vectors' AS regclass)")
    with embedding_server(256) as server:
        restart_memory(stack, embedding__model="wide", embedding__url=server.url, index_from=1000)
        await memory.add("Otters play downstream", time=day(1))
        await memory.add(*(f"heron {number} nests {number % 37}" for number in range(2000)), time=day(20))
        async with MemoryClient(stack, f"{tenant}-2") as small:
            await small.add(*(f"otter {number}" for number in range(50)))
            await until(lambda: stack.sql("SELECT 1 FROM memory.shelves WHERE indexed_model IS NOT NULL"))
            assert len(await small.found("heron nests", ranking=pb.RANKING_SEMANTIC, limit=50)) == 50
            await small.forget(everything=True)

        async def served_by_index():
            found = await memory.found("heron 1234 nests 13", ranking=pb.RANKING_SEMANTIC)
            return indexes()[0][0] and found

        assert "heron 1234 nests 13" in await until(served_by_index)
        old = await memory.found("heron nests", ranking=pb.RANKING_SEMANTIC, as_of=day(2))
        assert (old, len(indexes())) == (["Otters play downstream"], 1)


async def test_each_part_can_be_switched_off(stack, memory):
    restart_memory(stack, recall=False, profile=False, conflicts=False, relations=False)
    await memory.tell("Ana likes tea", claim("Likes tea", "drink"), entities=[{"name": "Ana"}])
    await memory.add_item(claim("Likes gin", "drink"))
    assert (await memory.recall("Does Ana like tea?", audience())).ByteSize() == 0
    assert statements(await memory.items()) == ["Likes gin", "Likes tea"]
    assert not any(each.HasField("entity") for each in await memory.export())
    restart_memory(stack, enabled=False)
    with pytest.raises(FailedPrecondition, match=r"memory\.enabled"):
        await memory.add("Hello")
    assert len(await memory.export()) == 4
