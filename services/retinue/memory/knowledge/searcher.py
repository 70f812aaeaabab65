"""Searches collections. A search reads a bounded number of postings, however large they are."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from pgvector import HalfVector
from sqlalchemy import text

from retinue.api.memory.v1.knowledge_pb2 import PassageHit, SearchKnowledgeResponse
from retinue.core.errors import Unavailable
from retinue.core.ids import derived_id
from retinue.memory.embeddings.batches import LiveRecalls
from retinue.memory.embeddings.embedder import Embedder, QueryVector
from retinue.memory.knowledge.joining import SEPARATOR
from retinue.memory.knowledge.languages import is_multilingual
from retinue.memory.knowledge.ranking import K1, MAX_POSTINGS, B, Ranking, meaning_share, query_terms
from retinue.memory.knowledge.store import INSTALLATION, State, collection_not_found
from retinue.memory.tables import AnyRow
from retinue.runtime.database.connections import Database, driver_of
from retinue.runtime.database.statements import Statement

QUERY_CHARACTERS = 2000
BY_WORDS, BY_MEANING = 200, 50
"""How many candidates each kind of search proposes."""
NOT_EMBEDDED = "some passages can be found only by their words until they are embedded"
_COLLECTIONS = Statement(text(f"""
    SELECT DISTINCT ON (name) id, name, passages, length, model, indexed_model,
           ARRAY(SELECT ARRAY[term, f.passages] FROM memory.passage_frequencies f
                 WHERE collection = c.id AND term = ANY(CAST(:terms AS bigint[]))) AS frequencies
    FROM memory.collections c WHERE tenant = ANY(:owners) AND name = ANY(:names)
    ORDER BY name, tenant = '{INSTALLATION}'
"""))  # fmt: skip
# Only a custom plan can use a collection's partial HNSW index.
_PLANNING = Statement(text("""
    SELECT set_config(name, value, true) FROM (VALUES
        ('plan_cache_mode', 'force_custom_plan'), ('jit', 'off'), ('max_parallel_workers_per_gather', '0'),
        ('enable_seqscan', 'off'), ('work_mem', '16MB'),
        ('hnsw.ef_search', '100'), ('hnsw.iterative_scan', 'relaxed_order')
    ) AS wanted (name, value)
"""))  # fmt: skip
_VECTOR = "CAST(:vector AS halfvec)"
_BY_WORDS = f"""
    SELECT passage, -sum(weight * count / (count + {K1} * (1 - {B} + {B} * length / :mean))) AS distance
    FROM unnest(CAST(:leading_terms AS bigint[]), CAST(:weights AS float[])) AS asked (term, weight),
         unnest(CAST(:collections AS bigint[])) AS seen (collection),
    LATERAL (SELECT passage, CAST(count AS float), CAST(length AS float) FROM memory.passage_postings p
             WHERE (p.collection, p.term) = (seen.collection, asked.term)
             ORDER BY passage DESC LIMIT {MAX_POSTINGS}) posted
    GROUP BY passage ORDER BY distance, passage
"""


class KnowledgeSearcher:
    def __init__(self, database: Database, embedder: Embedder, live_recalls: LiveRecalls) -> None:
        self._database, self._embedder, self._live_recalls = database, embedder, live_recalls
        self._is_multilingual: bool | None = None

    async def search(
        self, owners: Sequence[str], names: Sequence[str], query: str, limit: int
    ) -> SearchKnowledgeResponse:
        query = query[:QUERY_CHARACTERS].strip()
        terms = query_terms(query)
        async with self._database.connection() as connection:
            found = await _COLLECTIONS.all(connection, owners=owners, names=names, terms=list(terms))
        if not found:
            raise collection_not_found(" or ".join(names), owners[0] if len(owners) == 1 else "")
        response = SearchKnowledgeResponse(
            missing_collections=sorted(set(names) - {row.name for row in found})
        )
        passages, length = sum(row.passages for row in found), sum(row.length for row in found)
        if not (query and passages):
            return response
        try:
            vector, share = await self._embed(query)
            if any(row.model != vector.model for row in found):
                response.degraded.append(NOT_EMBEDDED)
        except Unavailable as error:
            vector, share = None, 0
            response.degraded.append(error.message)
        frequencies = sum((Counter[int](dict(row.frequencies)) for row in found), Counter[int]())
        ranking = Ranking.of(terms, frequencies, passages, length, share)
        rows = await self._candidates(found, ranking, vector, limit)
        response.hits.extend(_best_hits(rows, ranking, limit))
        return response

    async def _embed(self, query: str) -> tuple[QueryVector, float]:
        """Also returns the share of the score that the vector deserves."""
        self._live_recalls.begin()
        try:
            if self._is_multilingual is None and not query.isascii():
                self._is_multilingual = await is_multilingual(self._embedder)
            return await self._embedder.embed_query(query), meaning_share(query, bool(self._is_multilingual))
        finally:
            self._live_recalls.end()

    async def _candidates(
        self, found: Sequence[AnyRow], ranking: Ranking, vector: QueryVector | None, limit: int
    ) -> Sequence[AnyRow]:
        """One statement, so that it sees exactly one version of each document."""
        embedded = found if vector else ()
        indexed = [row.id for row in embedded if row.indexed_model == self._embedder.model]
        statement = _statement(len(indexed), len(vector.vector) if vector else 0, max(limit, BY_MEANING))
        leading_terms = ranking.leading_terms()
        async with self._database.connection() as connection, driver_of(connection).pipeline():
            # A pipeline's statements share one implicit transaction, and the settings end with it.
            await _PLANNING.run(connection)
            return await statement.all(
                connection,
                collections=[row.id for row in found],
                unindexed=[row.id for row in embedded if row.id not in indexed],
                terms=list(ranking.frequencies),
                leading_terms=leading_terms,
                weights=[ranking.weights[term] for term in leading_terms],
                mean=float(ranking.mean_length),
                model=vector.model if vector else None,
                vector=HalfVector(vector.vector).to_text() if vector else None,
                **{f"indexed_{number}": each for number, each in enumerate(indexed)},
            )


def _best_hits(rows: Sequence[AnyRow], ranking: Ranking, limit: int) -> list[PassageHit]:
    """Passages that are joined have one id, and make one hit with the best of their scores."""
    scored = [(ranking.score(row.matches, row.length, row.similarity), row) for row in rows]
    hits: dict[str, PassageHit] = {}
    for score, row in sorted(scored, key=lambda pair: (-pair[0], pair[1].document, pair[1].position)):
        if len(hits) == limit or not score:
            break
        fields = {name: getattr(row, name) for name in ("collection", "document", "heading", "page", "text")}
        signals = ranking.signals(row.matches, row.length, row.similarity)
        hit = PassageHit(id=derived_id("psg_", *fields.values()), score=score, signals=signals, **fields)
        hits.setdefault(hit.id, hit)
    return list(hits.values())


@lru_cache(maxsize=64)
def _statement(indexes: int, dimensions: int, by_meaning: int) -> Statement:
    scan = _first_ready(_nearest("vector", "seen.collection"), by_meaning)
    searches = [
        _first_ready(_BY_WORDS, BY_WORDS),
        f"SELECT passage FROM unnest(CAST(:unindexed AS bigint[])) AS seen (collection), LATERAL ({scan}) s",
    ]
    for number in range(indexes):
        nearest = _nearest(f"CAST(vector AS halfvec({dimensions}))", f":indexed_{number}")
        # Without a limit of its own, the scan is planned for all rows, which a sort reads faster.
        searches.append(_first_ready(f"{nearest} LIMIT {4 * by_meaning}", by_meaning))
    return Statement(text(f"""
        SELECT c.name AS collection, d.name AS document, position, heading, page,
               (SELECT string_agg(text, '{SEPARATOR}' ORDER BY position) FROM memory.passages
                WHERE document = p.document
                AND position BETWEEN p.position - p.joined_before AND p.position + p.joined_after) AS text,
               cardinality(terms) AS length,
               ARRAY(SELECT t FROM unnest(terms) t WHERE t = ANY(CAST(:terms AS bigint[]))) AS matches,
               (SELECT CASE model WHEN :model THEN -(vector <#> {_VECTOR}) END
                FROM memory.passage_vectors WHERE passage = p.id) AS similarity
        FROM ({" UNION ".join(f"({each})" for each in searches)}) proposed,
        LATERAL (SELECT * FROM memory.passages WHERE id = proposed.passage OFFSET 0) p,
        LATERAL (SELECT name, collection FROM memory.documents WHERE id = p.document OFFSET 0) d,
        LATERAL (SELECT name FROM memory.collections WHERE id = d.collection OFFSET 0) c
    """))  # fmt: skip


def _nearest(column: str, collection: str) -> str:
    return f"""
        SELECT passage, {column} <#> {_VECTOR} AS distance FROM memory.passage_vectors
        WHERE collection = {collection} AND model = :model ORDER BY distance
    """


def _first_ready(scored: str, count: int) -> str:
    """The first rows of `scored` whose version is ready. Passages are read only until there are enough."""
    return f"""
        SELECT passage FROM ({scored} OFFSET 0) scored,
        LATERAL (SELECT document FROM memory.passages WHERE id = scored.passage OFFSET 0) p,
        LATERAL (SELECT state FROM memory.documents WHERE id = p.document OFFSET 0) d
        WHERE state = '{State.READY}' ORDER BY distance LIMIT {count}
    """
