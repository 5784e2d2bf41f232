"""TEARDOWN_CUPTI=1, with which each disable finalises CUPTI. It stays opt-in until these cases pass on hardware."""

import os

import case_kernels
import case_life
from recorders import with_opscope
from report import expect

os.environ["TEARDOWN_CUPTI"] = "1"


def check_attaching_again_after_a_teardown():
    work = case_life.ten_kernels()
    for turn in range(1, 6):
        case_life.expect_kernels(f"turn {turn} records", with_opscope(work, "cupti"), 10)


def check_teardowns_while_another_thread_launches():
    case_life.check_switching_while_another_thread_launches()


def check_graphs_across_teardowns():
    case_kernels.check_graphs_in_later_profiles()


def check_the_speed_after_a_teardown():
    import gpt2
    from case_overhead import measure

    added = measure(gpt2.decoding("cuda", tokens=32), repeats=2, beside_others=False)["after"]
    expect("after a stop the job is as fast as before, within 3%", added <= 0.03, f"{added:+.1%}")
