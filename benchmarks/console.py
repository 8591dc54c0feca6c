"""Times the operator's console in headless Chromium."""

import shutil
import sys
import time

from playwright.async_api import async_playwright

from benchmarks.site import Highway


async def page_milliseconds(client: Highway, fragment: str, selector: str) -> float:
    """From asking for a page, in a browser that is up and signed in, until the selector shows."""
    if not (chromium := shutil.which("chromium")):
        sys.exit("The `chromium` command is not on PATH.")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page = await browser.new_page()
        await page.add_init_script(f"sessionStorage.setItem('token', '{client.token}')")
        start = time.perf_counter()
        await page.goto(f"{client.url}/console/#/{fragment}")
        await page.wait_for_selector(selector, timeout=120_000)
        return (time.perf_counter() - start) * 1000
