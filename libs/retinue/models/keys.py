"""Providers' keys in the system's credential store. Every function here may block."""

from collections.abc import Iterator
from contextlib import contextmanager

import keyring
from keyring.errors import NoKeyringError

from retinue.core.errors import FailedPrecondition

SERVICE = "retinue"


def store_key(provider: str, key: str) -> None:
    with _credential_store():
        keyring.set_password(SERVICE, provider, key)
        kept = keyring.get_password(SERVICE, provider) == key
    if not kept:
        # A disabled keyring takes a key without complaint and forgets it.
        raise _unusable("this machine's credential store is turned off")


def read_key(provider: str) -> str | None:
    with _credential_store():
        return keyring.get_password(SERVICE, provider)


def delete_key(provider: str) -> None:
    """Deleting a key that is not there is no error."""
    with _credential_store():
        if keyring.get_password(SERVICE, provider) is not None:
            keyring.delete_password(SERVICE, provider)


@contextmanager
def _credential_store() -> Iterator[None]:
    try:
        yield
    except NoKeyringError:
        raise _unusable("this machine has no credential store") from None
    except Exception as error:
        # Backends raise their platform's own errors, whose text might quote the key.
        raise _unusable(f"the credential store is locked or broken ({type(error).__name__})") from None


def _unusable(problem: str) -> FailedPrecondition:
    advice = "keep the key in an environment variable, and name that in the provider's api_key_variable"
    return FailedPrecondition(f"{problem}; {advice}", "NO_CREDENTIAL_STORE")
