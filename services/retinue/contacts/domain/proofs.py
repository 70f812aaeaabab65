"""Recognising a code or an invite in what a stranger writes."""

import re
import unicodedata
from dataclasses import dataclass

CODE, INVITE = "code", "invite"
_LONGEST = 200
_CODE = re.compile(r"(?:code\W*)?(\d{3})[\s-]?(\d{3})\.?", re.IGNORECASE)
# Telegram sends an invite link's parameter after /start.
_INVITE = re.compile(r"(?:/start(?:@\w+)?\s+)?([\w-]{43})", re.ASCII)


@dataclass(frozen=True)
class Proof:
    method: str
    value: str


def proof_in(text: str) -> Proof | None:
    if len(text) > _LONGEST:
        return None
    plain = "".join(
        each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf"
    )
    plain = plain.strip().strip("`'\"")
    if found := _CODE.fullmatch(plain):
        return Proof(CODE, f"{int(found[1] + found[2]):06}")
    found = _INVITE.fullmatch(plain)
    return Proof(INVITE, found[1]) if found else None
