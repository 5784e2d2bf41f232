"""Real jobs that mark no steps. Each counts its own turns, and the steps that are found must be those."""

import gc
import time

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

import opscope
from support.commands import cli, counts, steps_of
from support.planted import explained
from support.traces import exported

TURNS = 12


@pytest.fixture
def model():
    layers = [layer for _ in range(3) for layer in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    with torch.no_grad():
        yield torch.nn.Sequential(*layers, torch.nn.Softmax(-1))


def found(*arguments):
    steps = explained("run.opscope", *arguments)["steps"]
    return steps["found_by"], steps["name"], len(steps_of("run.opscope", *arguments))


def test_the_outermost_scope_that_repeats_is_the_step(model):
    rows = torch.ones(256, 256)
    with opscope.profile("run.opscope", modules=True), opscope.scope("main"):
        for _ in range(TURNS):
            with opscope.scope("batch"):
                for _ in range(3):
                    with opscope.scope("part"):
                        model(rows)
    assert found() == ("scope", "batch", TURNS)
    assert "repeated scope batch" in cli("explain", "run.opscope").stdout
    assert found("--unit", "part") == ("unit", "part", 3 * TURNS)
    assert counts("run.opscope", "--steps", "2-3")["aten::softmax"] == 6
    assert counts("run.opscope", "--unit", "part", "--steps", "2-3")["aten::softmax"] == 2


@pytest.mark.parametrize(("modules", "basis"), [(True, "model"), (False, "operators")])
def test_without_scopes_a_step_is_a_call_of_the_model_and_not_of_a_layer(model, modules, basis):
    rows = torch.ones(256, 256)
    with opscope.profile("run.opscope", modules=modules):
        torch.randn(4).sort()
        for _ in range(TURNS):
            model(rows)
    assert found()[::2] == (basis, TURNS)
    assert counts("run.opscope", "--steps", "4")["aten::linear"] == 3


def test_a_job_in_which_nothing_repeats_has_no_steps_and_is_told_how_to_mark_them(model):
    with opscope.profile("run.opscope", modules=True):
        model(torch.ones(256, 256))
    assert explained("run.opscope")["steps"] == {"count": 0}
    done = cli("summary", "run.opscope", "--by", "step")
    assert "opscope.step()" in done.stdout + done.stderr


def test_a_unit_that_is_not_there_is_an_error_that_lists_the_scopes():
    with opscope.profile("run.opscope"), opscope.scope("handle"):
        torch.ones(1)
    for command in ("summary", "explain"):
        assert "scopes are handle" in cli(command, "run.opscope", "--unit", "request", status=1).stderr


def gpt2():
    return GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=2, n_embd=64, vocab_size=512, bos_token_id=0, eos_token_id=0))


def llama():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(**sizes, vocab_size=512))


@pytest.mark.parametrize("options", [{}, {"modules": True, "shapes": True}], ids=["plain", "shapes"])
@pytest.mark.parametrize("search", [{}, {"do_sample": True}, {"num_beams": 2}], ids=["greedy", "sampled", "beams"])
@pytest.mark.parametrize("make", [gpt2, llama])
def test_generate_has_a_prefill_and_then_a_step_for_each_later_token(make, search, options):
    model, prompt, lengths_ns = make().eval(), torch.randint(1, 512, (1, 32)), []
    with opscope.profile("run.opscope", **options):
        for tokens in (6, 9, 7):
            begin_ns = time.perf_counter_ns()
            model.generate(prompt, min_new_tokens=tokens, max_new_tokens=tokens, pad_token_id=0, **search)
            lengths_ns.append(time.perf_counter_ns() - begin_ns)
    rows = steps_of("run.opscope")
    assert len(rows) == 22 and [row["step"] for row in rows if row["phase"] in ("prefill", "start-up")] == [0, 6, 15]
    for (first, last), length_ns in zip([(0, 6), (6, 15), (15, 22)], lengths_ns, strict=True):
        assert sum(row["total_ns"] for row in rows[first:last]) < length_ns
    generation = explained("run.opscope")["generation"]
    prefills = [rows[number]["total_ns"] for number in (0, 6, 15)]
    later = [row["total_ns"] for row in rows if row["phase"] == "steady"]
    assert min(prefills) <= generation["first_token_ns"] <= max(prefills)
    assert min(later) <= generation["later_token_ns"] <= max(later)
    assert "first token" in cli("explain", "run.opscope").stdout


def test_the_start_up_is_shown_apart_and_drives_no_finding(model):
    rows = torch.ones(256, 256)
    with opscope.profile("run.opscope"):
        torch.ones(1)
        for _ in range(3):
            gc.collect()
        for _ in range(TURNS):
            model(rows)
            opscope.step()
    result = explained("run.opscope")
    collections_ns = sum(span.duration_ns for span in exported("run.opscope").named("garbage collection"))
    assert result["start_up"]["idle_ns"] >= collections_ns > 0
    assert "garbage_collection" not in result["split"]["idle_ns_by_cause"]
    assert "garbage_collection" not in [finding["kind"] for finding in result["findings"]]
