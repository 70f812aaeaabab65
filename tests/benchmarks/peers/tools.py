"""The peers' tools. They are coroutines, so that no call pays for a thread."""

import asyncio
import os
from pathlib import Path


async def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def write_file(path: str, content: str) -> str:
    """Create a text file."""
    draft = Path(f"{path}.new")
    with draft.open("w") as file:
        file.write(content)
        file.flush()
        await asyncio.to_thread(os.fsync, file.fileno())
    draft.replace(path)
    return f"Created {path}."


async def shell(command: str) -> str:
    """Run a command."""
    process = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()


TOOLS = [read_file, write_file, shell]
