"""A cross-encoder, which reads a query and a text together and says how well the text answers."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor

from retinue.memory.encoders.loading import Loading
from retinue.runtime.settings import Memory


class Reranker:
    def __init__(self, settings: Memory, pool: Executor) -> None:
        config, self._pool = settings.reranker, pool
        self._loading = Loading(config.model, config.file, settings.model_wait_seconds)
        self.depth = config.depth

    async def logits(self, query: str, texts: Sequence[str]) -> list[float]:
        network, loop = await self._loading.network(), asyncio.get_running_loop()
        runs = (loop.run_in_executor(self._pool, network.run, (query, text)) for text in texts)
        return [float(output[-1]) for output in await asyncio.gather(*runs)]
