"""What is derived from the service's secret key, so that the database alone gives no way in."""

import base64
import hmac
import json

from cryptography.fernet import Fernet, InvalidToken

from retinue.core.errors import DataLoss


class Vault:
    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._cipher = Fernet(base64.urlsafe_b64encode(self.digest("cipher")))

    def digest(self, *parts: str) -> bytes:
        return hmac.digest(self._key, json.dumps(parts).encode(), "sha256")

    def code(self, *seed: str) -> str:
        """The same seed gives the same code, so that a retry does. No seed is stored."""
        return f"{int.from_bytes(self.digest('new code', *seed)) % 10**6:06}"

    def token(self, *seed: str) -> str:
        return base64.urlsafe_b64encode(self.digest("new token", *seed)).decode().rstrip("=")

    def seal(self, text: str) -> bytes:
        return self._cipher.encrypt(text.encode())

    def open(self, sealed: bytes) -> str:
        try:
            return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            raise DataLoss("it was encrypted with another contacts.secret_key", "KEY_CHANGED") from None
