"""The HTML report in real Chromium. Every test also checks that the page logs nothing and asks the network nothing."""

from pathlib import Path

import pytest
import torch

import opscope
from support.browser import MARKUP, browser, details, playwright, search, texts, training  # noqa: F401
from support.commands import counts
from support.planted import LOADER, Job, explained


@pytest.fixture
def page(browser):  # noqa: F811
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    page.set_default_timeout(60_000)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: request.url.endswith("/report.html") or complaints.append(request.url))
    yield page
    page.close()
    assert complaints == []


def show(page, *inputs):
    opscope.load(*inputs).export("report.html")
    page.goto(Path("report.html").absolute().as_uri())


def test_the_report_has_explains_findings_and_a_table_that_sorts_and_filters(page):
    show(page, training().save())
    assert texts(page, "#findings h3") == [it["message"] for it in opscope.load("trace.json").explain().findings]
    assert "Median 10.0 ms; slowest 100 ms, in step 13" in page.inner_text("#steps")
    names = "#operators td:first-child"
    assert texts(page, names)[0] == "checkpoint"
    page.click("#operators th:has-text('Calls')")
    assert texts(page, names)[0] == "aten::relu"
    page.click("#operators th:has-text('Calls')")
    assert texts(page, names)[-1] == "aten::relu"
    page.fill("#operators input", "ATEN")
    assert sorted(texts(page, names)) == ["aten::mm", "aten::relu"]
    page.fill("#operators input", "")
    page.click("#operators button:has-text('Kernels')")
    assert texts(page, "#operators td") == ["gemm_kernel", "compute", "35.0 ms", "7", "5.00 ms"]


def test_the_timeline_zooms_searches_and_gives_details_on_a_click(page):
    show(page, training().save())
    canvas, second_row = page.locator(".tracks canvas"), {"x": 200, "y": 33}
    canvas.click(position=second_row)
    assert (details(page)["name"], details(page)["Duration"]) == (LOADER, "4.00 ms")

    page.click(".zoom-in")
    assert page.inner_text(".range") == "Showing 5.00 ms of 10.0 ms."
    canvas.hover(position=second_row)
    page.mouse.wheel(0, -200)
    playwright.expect(page.locator(".range")).not_to_contain_text("5.00 ms", timeout=60_000)

    search(page, "768")
    assert page.inner_text(".matches").startswith("3 found, 300 µs")
    assert details(page)["Input Dims"] == "[[8,768]]"
    search(page, "gemm")
    assert details(page)["Launched by"].endswith("aten::mm \u203a cudaLaunchKernel")

    search(page, "checkpoint")
    assert page.inner_text(".matches") == "0 found"
    page.click("text=Slowest step (13)")
    assert page.inner_text(".matches").startswith("1 found, 90.0 ms")


def test_the_timeline_of_a_whole_trace_is_on_the_clock_of_explain_and_of_from(page):
    job = Job()
    job.run("set-up", 250_000, "user_annotation")
    job.run("aten::mm", 30_000)
    job.wait(5000)
    job.run("aten::relu", 15_000)
    show(page, job.save())
    assert explained("trace.json")["split"]["total_ns"] == 300_000_000
    assert page.inner_text(".range").endswith("300 ms.")
    search(page, "relu")
    start = details(page)["Start"]
    assert start == "0.285000 s"
    assert counts("trace.json", "--from", start.replace(" ", "")) == {"aten::relu": 1}


def test_the_flame_graph_is_by_module_and_zooms(page):
    job = Job()
    for module, length in [("net.encoder", 6000), ("net.head", 2000), ("", 2000)]:
        job.run("aten::mm", length, **{"Module Hierarchy": module})
    show(page, job.save())
    whole = page.locator(".frames").bounding_box()["width"]
    head = page.locator(".frames div", has_text="head")
    assert head.bounding_box()["width"] == pytest.approx(0.2 * whole, abs=1)
    head.click()
    assert head.bounding_box()["width"] == pytest.approx(whole, abs=1)
    assert texts(page, ".frames div") == ["all", "net", "head", "aten::mm"]


def test_the_memory_curve_keeps_a_brief_peak(page):
    job = Job()
    for at in range(2000):
        job.run("aten::empty", 50)
        live = {"Total Allocated": 3 << 30 if at == 1234 else 1 << 20, "Total Reserved": 0}
        args = {"Device Type": 1, "Device Id": 0, "Addr": at, "Bytes": 8, **live}
        event = {"ph": "i", "cat": "cpu_instant_event", "name": "[memory]", "pid": job.pid, "tid": 1}
        job.events.append({**event, "ts": job.now - 10, "args": args})
    show(page, job.save())
    assert "cuda:0 allocated, peak 3.00 GiB" in page.inner_text(".legend")
    assert page.is_visible("#memory canvas")
    page.click(".legend button")
    assert not page.is_visible("#memory canvas")


def test_each_of_a_few_processes_can_be_chosen_and_the_rest_are_said_to_be_left_out(page):
    show(page, *(training(pid).save(f"{pid}.json") for pid in range(100, 106)))
    page.select_option("#process select", index=3)
    assert "2 of the 6 processes" in page.inner_text("#left-out")


def test_names_stay_text_in_the_file_and_in_a_notebook(page):
    job = Job()
    for step in job.steps(6):
        job.run(MARKUP if step == 14 else "aten::mm", 90_000 if step == 14 else 1000, **{MARKUP: MARKUP})
    trace = opscope.load(job.save("<img src=x>.json"))
    show(page, "<img src=x>.json")
    page.click("text=Slowest step (14)")
    search(page, "onerror")
    assert details(page)["name"] == MARKUP
    assert MARKUP in texts(page, "#operators td")
    assert MARKUP in texts(page, "#findings h3")[0]
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)

    page.goto("about:blank")
    page.set_content(trace._repr_html_())
    assert page.frame_locator("iframe").locator("#findings h3").text_content().count(MARKUP) == 1
    assert page.locator("body *").count() == 1


def test_a_trace_of_any_size_gives_under_10_mb_and_says_what_is_missing(page):
    job = Job()
    for at in range(45_000):
        job.run(f"{at}{'<' * 100}", 1_000_000, note=f"{at}{'<' * 100}")
    show(page, job.save())
    assert Path("report.html").stat().st_size < 10_000_000
    left_out = page.inner_text("#left-out")
    assert all(words in left_out for words in ("44,500 rows", "25,000 spans", "flame graph", "names and details"))


@pytest.mark.parametrize(("mode", "calls"), [("trace", 5), ("stats", 5), ("trace", 0)])
def test_a_recording_with_no_steps_no_timeline_or_no_spans_has_a_report(page, mode, calls):
    value = torch.ones(1)
    with opscope.profile("run.opscope", mode=mode):
        for _ in range(calls):
            value.neg()
    show(page, "run.opscope")
    assert texts(page, "#operators td:first-child") == ["aten::neg"][:calls]
    assert page.is_visible(".tracks") == (mode == "trace" and calls > 0)


def test_a_sampled_recordings_table_marks_estimates_and_has_no_self_time(page):
    with opscope.profile("run.opscope", mode="stats", sample="50%"), opscope.scope("batch"):
        for _ in range(100):
            torch.empty(4)
    show(page, "run.opscope")
    assert texts(page, "#operators th")[2:5] == ["Total", "Calls", "Samples"]
    lines = texts(page, "#operators tbody tr")
    assert {line.startswith("aten::empty"): line.count("~") for line in lines} == {True: 2, False: 0}
    assert "50% of the operator calls" in page.inner_text("#operators .note")


def test_the_critical_path_is_listed_and_marked_and_a_finding_has_its_saving(page):
    job = Job()
    for _ in job.steps(5):
        job.launch("hidden", 1000)
        job.run(LOADER, 5990)
        job.launch(MARKUP, 4000)
        job.drain()
    show(page, job.save())
    assert texts(page, "#path tr")[:2] == ["data loading5.99 ms59.8%", "kernels4.00 ms40.0%"]
    assert "Saves: 5.00 ms" in texts(page, "#findings li")[0]
    page.check(".only-path input")
    for name, is_on_path in (("hidden", None), ("onerror", "yes")):
        page.fill("#timeline input[type=search]", name)
        page.press("#timeline input[type=search]", "Enter")
        assert details(page).get("Critical path") == is_on_path


def test_the_device_flame_graph_ends_in_kernels(page):
    job = Job()
    for kernel, length in [("gemm", 3000), ("gemm", 3000), ("splitk", 2000)]:
        job.launch(kernel, length)
    show(page, job.save())
    assert texts(page, ".frames div") == ["all", "aten::mm", "cudaLaunchKernel", "gemm", "splitk"]
    whole = page.locator(".frames").bounding_box()["width"]
    assert page.locator(".frames div", has_text="gemm").bounding_box()["width"] == pytest.approx(0.75 * whole, abs=1)


def test_no_track_is_behind_an_inner_scroll(page):
    job = Job()
    for tid in range(1, 150):
        job.add(f"work of {tid}", "cpu_op", job.now, 1000, tid=tid)
    show(page, job.save())
    assert page.eval_on_selector(".tracks", "it => it.scrollHeight <= it.clientHeight && it.clientHeight > 149 * 19")
    page.evaluate("document.querySelector('.tracks').scrollIntoView(false)")
    box = page.locator(".tracks").bounding_box()
    page.mouse.click(600, box["y"] + box["height"] - 12)
    assert details(page)["name"] == "work of 149"
