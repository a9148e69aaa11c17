import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader

from msgrid_ros.ops import cpu, plain
from msgrid_ros.runtime import threads
from ops import cases

EACH_OPERATION = [
    "merge",
    "lookup-27",
    "convolve-9-64-64-fused",
    "weight-gradient-8-32-48",
    "linear-7-35-relu",
    "attention",
    "members",
    "bin",
    "describe-voxels",
    "describe-members-16",
    "ball-max-48",
    "overlap",
    "suppress",
]


@pytest.mark.parametrize("name", cases.CASES | cases.CPU_CASES)
def test_kernel_matches_its_definition(name):
    cases.check(cpu, name)


def strided_parameter(tensor):
    spread = torch.stack([tensor, tensor], dim=-1)[..., 0]
    return spread.requires_grad_(spread.is_floating_point())


@pytest.mark.parametrize("name", EACH_OPERATION)
def test_inputs_may_be_strided_parameters_or_inference_tensors(name):
    cases.check(cpu, name, prepare=strided_parameter)
    with torch.no_grad():
        cases.check(cpu, name, prepare=strided_parameter)
    with torch.inference_mode():
        cases.check(cpu, name)


@pytest.mark.parametrize(
    "name", ["merge", "overlap", *(n for n in cases.CPU_CASES if "search" not in n)]
)
def test_gradients_match_those_of_the_definition(name):
    operation, arguments = cases.build(name)
    arguments = [strided_parameter(a) if torch.is_tensor(a) else a for a in arguments]
    inputs = [a for a in arguments if torch.is_tensor(a) and a.requires_grad]
    results = [getattr(module, operation)(*arguments) for module in (cpu, plain)]
    actual, expected = (result[1] if name == "merge" else result for result in results)
    cases.assert_same_with_gradients(actual, expected, inputs)


def run(name):
    operation, arguments = cases.build(name)
    return partial(getattr(cpu, operation), *arguments)


@pytest.mark.parametrize("name", EACH_OPERATION)
def test_results_do_not_depend_on_threads(name, two_threads, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_SHARE_NS", 1e-3)
    kernel = run(name)
    with ThreadPoolExecutor(3) as callers:
        results = [call.result() for call in [callers.submit(kernel) for _ in range(9)]]
    torch.set_num_threads(1)
    torch.testing.assert_close(results, [kernel()] * 9, rtol=0, atol=0, equal_nan=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_kernels_run_in_workers_forked_after_the_threads_started(two_threads):
    kernel = run("convolve-8-32-48")
    expected = kernel()
    workers = DataLoader(
        [0],
        num_workers=1,
        collate_fn=lambda _: kernel(),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert torch.equal(next(iter(workers)), expected)


def in_fresh_process(code, **environment):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | paths | environment, check=True)


def test_starting_numbas_threads_leaves_torchs_count_alone():
    code = """
import torch
from msgrid_ros.ops import cpu
from ops import cases
torch.set_num_threads(2)
cases.check(cpu, "lookup-27")
assert torch.get_num_threads() == 2
"""
    in_fresh_process(code, NUMBA_NUM_THREADS="3")


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("processor", "features"), [("haswell", "+avx2,+fma"), ("x86-64", "")], ids=["avx2", "sse2"]
)
def test_narrower_vector_units_agree(processor, features, tmp_path):
    code = """
from msgrid_ros.ops import cpu
from ops import cases
assert not cpu.llvm.AVX512
for name in cases.CASES | cases.CPU_CASES:
    cases.check(cpu, name)
"""
    target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    in_fresh_process(code, **target, NUMBA_CACHE_DIR=str(tmp_path), OMP_NUM_THREADS="1")


@pytest.mark.slow
def test_the_vector_code_compiles_for_arm():
    code = """
import numba
from llvmlite import binding
from msgrid_ros.ops.cpu import vectors

@numba.njit("int64(float32[::1], int32[::1], int16[::1], int64[::1], int64)", _nrt=False)
def everything(x, rows, slots, keys, n):
    vectors.add_products(x, x, x, rows, rows, n, n, n, n)
    vectors.add_outer_products(x, x, x, rows, rows, n, n, n, n)
    vectors.column_maxima(x, slots, x, rows, n, n)
    vectors.fill_rows(x, x, n, n)
    vectors.subtract_column_maxima(x, n, n)
    vectors.sum_columns(x, x, n, n)
    vectors.average_runs(x, x, keys, rows, n, n)
    vectors.softmax_gradient(x, x, x, n, n)
    return vectors.compact(rows, n, rows, rows) + vectors.count_below(keys, n, n)

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
arm = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine("cortex-a78", opt=3)
module = binding.parse_assembly(everything.inspect_llvm(everything.signatures[0]))
module.triple, module.data_layout = arm.triple, str(arm.target_data)
assert arm.emit_assembly(module).count("fmla") >= 24 + 16
"""
    in_fresh_process(code, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
