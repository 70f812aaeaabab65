"""Vectors for text, from a model in this process or from an OpenAI-compatible server."""

import asyncio
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import httpx2
import numpy as np
from numpy.typing import NDArray

from retinue.core.errors import Unavailable
from retinue.core.ids import derived_id
from retinue.memory.encoders.loading import Loading
from retinue.runtime.settings import Memory
from retinue.runtime.settings.memory import Embedding

Vectors = NDArray[np.float32]
REMOTE_SECONDS = 30
# Some texts, such as "Done." or one in a script that the model hardly knows, lie close to every query.
# The mean of these stands for any query, and is taken off each one so that only what is its own counts.
_ANY_QUERY = (
    "When does the night train leave?",
    "Rename this function and run the tests.",
    "Which shoes should I wear?",
    "Tell me about volcanoes.",
    "Who won the election?",
    "How much does the insurance cost?",
    "What did we talk about?",
    "Write a short poem.",
    "Why is the server so slow?",
    "Where can I buy stamps?",
    "Is the medicine safe for children?",
    "What is the square root of 80?",
    "Summarise the contract.",
    "How do I grow tomatoes?",
    "What was the song called?",
    "Can you help me with something?",
)


class Backend(Protocol):
    async def vectors(self, texts: Sequence[str]) -> Vectors:
        """Raises `Unavailable`."""

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class Probe:
    """A query's vector."""

    model: str
    vector: Vectors
    """Its product with a text's vector is about 0 if the two are unrelated and 1 if they are the same."""


class Embedder:
    def __init__(self, settings: Memory) -> None:
        config = settings.embedding
        self._backend: Backend = _Remote(config) if config.url else _Local(settings)
        is_e5 = re.search(r"\be5-", config.model)
        self._query, self._passage = config.prefixes or (("query: ", "passage: ") if is_e5 else ("", ""))
        self.model = derived_id(f"{config.model}#", config.file, config.pooling, self._passage)[:-16]
        """What each vector records. It changes with any setting that would change the vector."""
        self._centre: Vectors | None = None

    async def passages(self, texts: Sequence[str]) -> Vectors:
        return await self._unit([self._passage + text for text in texts])

    async def probe(self, query: str) -> Probe:
        if self._centre is None:
            self._centre = (await self._unit([self._query + each for each in _ANY_QUERY])).mean(axis=0)
        (vector,), centre = await self._unit([self._query + query]), self._centre
        if len(vector) != len(centre):
            raise Unavailable(
                f"the model {self.model} has changed its size; give it a new name", "MODEL_UNAVAILABLE"
            )
        return Probe(self.model, (vector - centre) / max(0.05, 1 - float(centre @ centre)))

    async def aclose(self) -> None:
        await self._backend.aclose()

    async def _unit(self, texts: Sequence[str]) -> Vectors:
        vectors = await self._backend.vectors(texts)
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        return np.asarray(vectors / lengths, np.float32)


class _Local:
    def __init__(self, settings: Memory) -> None:
        config = settings.embedding
        # Batches give way to turns and searches when the cores are busy.
        self._pool = ThreadPoolExecutor(settings.threads, "embedding", os.nice, (5,))
        self._loading = Loading(config.model, config.file, settings.model_wait_seconds)
        self._tokens = slice(1 if config.pooling == "first" else None)

    async def vectors(self, texts: Sequence[str]) -> Vectors:
        network, loop = await self._loading.network(), asyncio.get_running_loop()
        # A lone text, such as a query, does not queue behind a batch.
        pool = self._pool if len(texts) > 1 else None
        states = await asyncio.gather(*(loop.run_in_executor(pool, network.run, text) for text in texts))
        return np.stack([each[self._tokens].mean(axis=0) for each in states])

    async def aclose(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


class _Remote:
    def __init__(self, config: Embedding) -> None:
        key = {"Authorization": f"Bearer {config.api_key.get_secret_value()}"} if config.api_key else {}
        self._client = httpx2.AsyncClient(base_url=config.url or "", headers=key, timeout=REMOTE_SECONDS)
        self._model = config.model

    async def vectors(self, texts: Sequence[str]) -> Vectors:
        try:
            response = await self._client.post(
                "embeddings", json={"model": self._model, "input": list(texts)}
            )
            rows = sorted(response.raise_for_status().json()["data"], key=lambda row: row["index"])
            vectors = np.array([row["embedding"] for row in rows], np.float32)
            if (
                vectors.ndim == 2
                and len(vectors) == len(texts)
                and vectors.size
                and np.isfinite(vectors).all()
            ):
                return vectors
            problem = "sent no vector for some texts"
        except httpx2.HTTPStatusError as error:
            problem = f"answered with status {error.response.status_code}"
        except httpx2.HTTPError as error:
            problem = f"does not answer ({type(error).__name__})"
        except (ValueError, LookupError, TypeError):
            problem = "sent something other than embeddings"
        raise Unavailable(f"the server of the embedding model {self._model} {problem}", "MODEL_UNAVAILABLE")

    async def aclose(self) -> None:
        await self._client.aclose()
