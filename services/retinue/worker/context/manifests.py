"""Writes a plan as a manifest. Runs of messages and old blocks share an entry, so it stays small."""

from collections.abc import Callable, Collection, Iterable, Iterator

from retinue.api.sessions.v1 import manifests_pb2 as pb
from retinue.core.journal.block_lists import OLD_BLOCKS, lists_of
from retinue.models.rendering import VERSION
from retinue.worker.context.blocks import Block, text_id
from retinue.worker.context.budget import RequestSize
from retinue.worker.context.candidates import GatheredItems
from retinue.worker.context.entries import Item
from retinue.worker.journal.transcript import Transcript


def manifest_of(
    transcript: Transcript, gathered: GatheredItems, plan: Collection[str], size: RequestSize
) -> tuple[pb.Manifest, dict[str, str], int]:
    """The manifest's contents, the texts that they name, and their uncorrected estimate."""
    chosen = [item for item in gathered.items if item.candidate.id in plan]
    estimate = sum(item.candidate.tokens for item in chosen)
    lists = {text_id(text): text for text in lists_of([block.line for block in blocks_sent(gathered, plan)])}
    manifest = pb.Manifest(
        block_lists=list(lists),
        version=VERSION,
        limit_tokens=size.real(size.limit),
        output_room=size.output_room(estimate + size.extra_media_tokens),
        entries=_entries(chosen, size.real),
        **vars(transcript.reductions),
    )
    if summary := transcript.summary_record:
        span = {"first_seq": summary.summary.first_seq, "last_seq": summary.summary.last_seq}
        manifest.left_out.add(
            origin=pb.ORIGIN_CONVERSATION, reason="summarised", trust=summary.provenance.trust, **span
        )
    crowded_out = [item for item in gathered.items if item.candidate.id not in plan]
    for reason, items in (("no_room", crowded_out), ("minimal_blocks", gathered.withheld)):
        for entry in _entries(items, size.real):
            entry.reason, entry.text_id = reason, ""
            manifest.left_out.append(entry)
    texts = {source.text_id: source.text for _, source in chosen if isinstance(source, Block)}
    return manifest, texts | lists, estimate


def blocks_sent(gathered: GatheredItems, plan: Collection[str]) -> list[Block]:
    return [source for each, source in gathered.runtime if each.id in plan and isinstance(source, Block)]


def _entries(items: Iterable[Item], real: Callable[[int], int]) -> Iterator[pb.ManifestEntry]:
    for run in _runs(items):
        first, last = run[0].source, run[-1].source
        entry = pb.ManifestEntry(
            origin=run[0].candidate.origin,
            count=len(run),
            tokens=real(sum(item.candidate.tokens for item in run)),
            trust=max(item.candidate.trust for item in run),
        )
        if _is_old_block(run[0]):
            entry.name = OLD_BLOCKS
        elif isinstance(first, Block):
            entry.name, entry.text_id, entry.first_seq = first.name, first.text_id, first.anchor
            for marker, reason in first.found.items():
                entry.found[marker].CopyFrom(reason)
        elif not isinstance(last, Block):
            entry.first_seq, entry.last_seq = first.seq, last.seq
        yield entry


def _runs(items: Iterable[Item]) -> list[list[Item]]:
    """The old blocks together, any other text alone, and neighbouring records of one origin together."""
    runs: list[list[Item]] = []
    old_blocks: list[Item] = []
    run: list[Item] = []
    origin = following = None
    for item in items:
        candidate, source = item
        if _is_old_block(item):
            if not old_blocks:
                runs.append(old_blocks)
            old_blocks.append(item)
            continue
        ordinal = None if isinstance(source, Block) else source.ordinal
        if ordinal is None or ordinal != following or candidate.origin != origin:
            runs.append(run := [])
        run.append(item)
        origin, following = candidate.origin, None if ordinal is None else ordinal + 1
    return runs


def _is_old_block(item: Item) -> bool:
    return isinstance(item.source, Block) and item.source.is_old and item.source.origin == pb.ORIGIN_BLOCK
