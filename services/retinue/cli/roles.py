"""The roles that a process can run, in the order in which they start."""

from enum import StrEnum


class Role(StrEnum):
    CONTENT = "content"
    EXECUTION = "execution"
    MEMORY = "memory"
    CONTACTS = "contacts"
    SESSIONS = "sessions"
    GATEWAY = "gateway"
    WORKER = "worker"
