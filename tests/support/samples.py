"""Text and pictures to fill conversations with."""

import random
import struct
import zlib

_WORDS = [
    "the",
    "a",
    "of",
    "to",
    "and",
    "in",
    "that",
    "service",
    "request",
    "turn",
    "model",
    "journal",
    "reads",
    "writes",
    "keeps",
    "after",
    "before",
    "every",
    "which",
]


def prose(characters, seed=0):
    words = random.Random(seed).choices(_WORDS, k=characters // 2)
    return " ".join(words)[:characters]


def png(side, seed=0):
    """Noise, which does not compress."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(side) for _ in range(side))
    chunks = [
        (b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)),
        (b"IDAT", zlib.compress(rows)),
        (b"IEND", b""),
    ]
    framed = (
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
