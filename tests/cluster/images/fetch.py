"""Install packages from conda-forge: fetch.py FOLDER PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def fetch(folder, *packages):
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


asyncio.run(fetch(*sys.argv[1:]))
# Rattler's threads can abort an interpreter that is shutting down.
os._exit(0)
