"""Reading a workspace's history in tests."""

import json
import subprocess

from retinue.api.execution.v1.workspaces_pb2 import ListCommitsRequest
from tests.support.waiting import until


async def commits(client, workspace, **filters):
    """Oldest first."""
    request = ListCommitsRequest(workspace=workspace, page_size=1000, **filters)
    return list(reversed((await client.workspaces.ListCommits(request)).commits))


async def noted_commits(client, workspace, count=1):
    """Once there are at least `count`, and each has its note."""

    async def complete():
        found = await commits(client, workspace)
        return len(found) >= count and all(commit.note for commit in found) and found

    return await until(complete)


def note(commit):
    return json.loads(commit.note)


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "init.defaultBranch=main"]
    command = ["git", "-C", str(folder), *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
