"""Signing and checking a delivery as Standard Webhooks describes."""

import base64
import hmac
import secrets
from collections.abc import Mapping

from retinue.core.errors import InvalidArgument

PREFIX = "whsec_"
TOLERANCE_SECONDS = 300


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.strip().removeprefix(PREFIX), validate=True)
    except ValueError:
        key = b""
    if not 24 <= len(key) <= 64:
        raise InvalidArgument(
            f"a webhook's secret is {PREFIX} and 24 to 64 bytes in base64", "INVALID_SECRET"
        )
    return key


def signed_headers(secret: str, name: str, seconds: int, body: bytes) -> dict[str, str]:
    digest = hmac.digest(key_of(secret), f"{name}.{seconds}.".encode() + body, "sha256")
    signature = f"v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": name, "webhook-timestamp": str(seconds), "webhook-signature": signature}


def is_signed(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    stamp = headers.get("webhook-timestamp", "")
    if not (stamp.isdecimal() and len(stamp) < 12) or abs(now - int(stamp)) > TOLERANCE_SECONDS:
        return False
    expected = signed_headers(secret, headers.get("webhook-id", ""), int(stamp), body)["webhook-signature"]
    given = headers.get("webhook-signature", "").split()
    return any(hmac.compare_digest(each.encode(), expected.encode()) for each in given)
