"""What the service does with remote repositories: allow, clone and publish."""

from retinue.execution.git.addresses import find_remote
from retinue.execution.git.cloning import clone
from retinue.execution.git.errors import PushUnknown
from retinue.execution.git.publishing import publish
from retinue.execution.git.records import Published
from retinue.runtime.settings.git import Remote

__all__ = ["Published", "PushUnknown", "Remote", "clone", "find_remote", "publish"]
