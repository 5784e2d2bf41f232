"""Real Chromium, and what the tests of the report and of the viewer do in their page."""

import shutil

import pytest

from support.planted import LOADER, Job

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = "</script><!--<script><img src=x onerror='document.title=1'>\"&amp;{data}\u2028"


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def details(page):
    facts = zip(texts(page, ".details dt"), texts(page, ".details dd"), strict=True)
    return {"name": texts(page, ".details h3")[0], **dict(facts)}


def search(page, words):
    page.click("#timeline input[type=search]", click_count=3)
    page.keyboard.press("Backspace")
    page.keyboard.type(words)
    page.press("#timeline input[type=search]", "Enter")


def training(pid=100):
    """Steps of 10 ms, of which the loader has the first 4. Step 13 has 90 ms more."""
    job = Job(pid)
    for step in job.steps(7):
        job.run(LOADER, 4000, "user_annotation")
        job.launch("gemm_kernel", 5000)
        for _ in range(3):
            job.run("aten::relu", 100, **{"Input Dims": [[8, 768]], "Input type": ["float"]})
        job.wait(5690)
        if step == 13:
            job.run("checkpoint", 90_000, "user_annotation")
    return job
