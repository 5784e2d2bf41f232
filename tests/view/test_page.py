"""The viewer in real Chromium. Every test also checks that the page logs nothing, and asks only its own server."""

import os
import re
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.browser import MARKUP, browser, details, playwright, search, texts, training  # noqa: F401
from support.jobs import fork, status_of
from support.planted import Job
from support.servers import viewing


def expect(page, selector):
    return playwright.expect(page.locator(selector))


@pytest.fixture
def page(browser):  # noqa: F811
    playwright.expect.set_options(timeout=60_000)
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.set_default_timeout(60_000)
    complaints = []
    page.on("console", lambda message: "ERR_" in message.text or complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or complaints.append(request.url))
    yield page
    page.close()
    assert complaints == []


def show(page, url):
    page.goto(url)
    page.wait_for_selector("#findings li")
    page.wait_for_selector(".tracks canvas[data-shows]")


def settle(page):
    """Waits until the picture is that of the view, and returns the view in milliseconds."""
    page.evaluate("timeline.load()")
    return [int(ns) / 1e6 for ns in page.get_attribute(".tracks canvas", "data-shows").split("-")]


def test_a_finding_a_bar_and_a_step_lead_to_their_place(page):
    with viewing(training().save()) as url:
        show(page, url)
        assert settle(page) == [0, 160]
        assert page.evaluate("timeline.arrows") == 7
        page.click("#findings li:has-text('Step 13')")
        expect(page, ".range").to_contain_text("Showing 104 ms")
        assert settle(page) == pytest.approx([28, 132], abs=0.01)
        page.click("#steps canvas", position={"x": 62 + 90 + 20, "y": 100})
        assert settle(page) == pytest.approx([9.8, 20.2], abs=0.01)
        page.click(".reset")
        settle(page)
        page.click(".tracks canvas", position={"x": 1100, "y": 12})
        expect(page, ".details h3").to_have_text("step 16")
        assert settle(page)[0] == pytest.approx(149.6, abs=0.01)


def test_back_undoes_a_jump(page):
    with viewing(training().save()) as url:
        show(page, url + "#from=0&to=20000000")
        page.click("#findings li:has-text('Step 13')")
        page.wait_for_url(re.compile("from=2[78]"))
        page.go_back()
        expect(page, ".range").to_contain_text("Showing 20.0 ms")
        page.go_forward()
        expect(page, ".range").to_contain_text("Showing 104 ms")


def test_ranks_are_listed_by_their_number(page):
    def job(rank):
        os.environ.update(RANK=str(rank), WORLD_SIZE="11")
        with opscope.profile("runs/"):
            torch.ones(1)

    Path("runs").mkdir()
    for rank in (10, 2, 9):
        assert status_of(fork(lambda rank=rank: job(rank))) == 0
    with viewing("runs") as url:
        show(page, url)
        assert re.findall(r"rank (\d+)", " ".join(texts(page, "#timeline select option"))) == ["2", "9", "10"]


def test_a_search_zooms_to_one_operator_and_the_address_holds_the_view(page, browser):  # noqa: F811
    with opscope.profile("run.opscope", shapes=True):
        for number in range(40):
            with opscope.scope("request", id=number):
                torch._foreach_zero_([torch.ones(1)] * 500)
                if number == 31:
                    torch.ones(3, 7).erf()
        with opscope.scope("sleep"):
            time.sleep(0.05)
    with viewing("run.opscope") as url:
        show(page, url)
        search(page, "::erf")
        expect(page, ".details").to_contain_text("[[3,7]]")
        assert page.inner_text(".matches").startswith("1 found")
        view = settle(page)
        page.wait_for_url(re.compile("span="))
        shared = browser.new_page(viewport={"width": 800, "height": 700})
        show(shared, page.url)
        expect(shared, ".details h3").to_have_text("aten::erf")
        assert settle(shared) == view and shared.input_value("#timeline input[type=search]") == "::erf"
        shared.close()
        search(page, "id=31")
        expect(page, ".details").to_contain_text("31")
        begin, end = settle(page)
        assert begin < view[0] and view[1] < end and "request" in details(page)["name"]


def test_a_stretch_gets_its_table_its_flame_graph_and_a_download(page):
    with viewing(training().save()) as url:
        show(page, url + "#from=0&to=20000000")
        assert "checkpoint" in texts(page, "#operators td")
        axis = page.locator(".axis").bounding_box()
        page.mouse.move(axis["x"] + 150, axis["y"] + 5)
        page.mouse.down()
        page.mouse.move(axis["x"] + 150 + 0.49 * (axis["width"] - 150), axis["y"] + 5)
        page.mouse.up()
        expect(page, "#operators h2").to_contain_text("of the selected 9.")
        assert "checkpoint" not in texts(page, "#operators td") and "gemm_kernel" in texts(page, ".frames div")
        assert texts(page, "#operators tr:has-text('aten::relu') td")[5] == "3"
        with page.expect_download() as download:
            page.click("text=Download for Perfetto")
        assert b"gemm_kernel" in Path(download.value.path()).read_bytes()
        page.click("#timeline .clear")
        assert "checkpoint" in texts(page, "#operators td")


def test_a_folder_shows_all_processes_or_one_with_the_critical_path_and_names_stay_text(page):
    Path("runs").mkdir()
    for pid in (100, 101):
        job = Job(pid)
        for _ in job.steps(5):
            job.launch(MARKUP if pid == 101 else "gemm", 4000 + pid)
            job.drain()
        job.save(f"runs/{pid}.json")
    with viewing("runs") as url:
        show(page, url)
        assert page.evaluate("new Set(timeline.tracks.map((track) => track.process)).size") == 2
        page.select_option("#timeline select", "0")
        search(page, "onerror")
        expect(page, ".details").to_contain_text("aten::mm \u203a cudaLaunchKernel")
        assert (details(page)["name"], details(page)["Critical path"]) == (MARKUP, "yes")
        assert page.input_value("#timeline select") == "1" and page.locator("img").count() == 0


def test_the_page_follows_a_running_job_and_shows_its_python_functions(page):
    def slow_python():
        time.sleep(0.3)

    with opscope.profile("run.opscope"):
        torch.rand(1)
        with viewing("run.opscope") as url:
            show(page, url)
            page.fill("#timeline input[type=search]", "slow_python")
            expect(page, ".matches").to_have_text("0 found")
            slow_python()
            expect(page, ".matches").to_contain_text("Press Enter")
            expect(page, "#status").to_contain_text("still recording")
