"""The ways in which an operation on a repository fails."""

from retinue.core.errors import FailedPrecondition
from retinue.core.text import one_line


class GitFailed(FailedPrecondition):
    def __init__(self, message: str, reason: str = "GIT_FAILED") -> None:
        super().__init__(one_line(message), reason)


class TimedOut(GitFailed):
    def __init__(self, message: str, reason: str = "GIT_TIMED_OUT") -> None:
        super().__init__(message, reason)


class Damaged(GitFailed):
    def __init__(self, message: str, reason: str = "HISTORY_DAMAGED") -> None:
        super().__init__(message, reason)


class PushUnknown(GitFailed):
    """The push may or may not have landed. Publishing again is safe, and settles it."""

    def __init__(self, message: str, reason: str = "PUSH_UNKNOWN") -> None:
        super().__init__(message, reason)
