"""Chromium: the system's, or else Playwright's own, which is downloaded once."""

import shutil
import subprocess
import sys
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright


@asynccontextmanager
async def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not found:
        subprocess.run(
            [sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True
        )
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=found)
        yield browser
        await browser.close()
