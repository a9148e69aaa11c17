"""Compile every kernel for one GPU generation, without a GPU: `compile_for.py 90`.

It is a program of its own because a process that interprets kernels cannot also compile them.
Prints each kernel's name and its bytes of shared memory.
"""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from msgrid_ros.ops import gpu
from ops import cases

SMALL = ["merge", "lookup-27", "members", "ball-max-16", "overlap", "suppress"]
SMALL += ["bin", "describe-voxels", "describe-members-16"]


def compile_instead(kernel, *args, run=triton.JITFunction.run, **options):
    compiled = run(kernel, *args, **options | {"warmup": True})
    print(compiled.name, compiled.metadata.shared, flush=True)


@torch.inference_mode()
def main(capability):
    target = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: target,
        )
    )
    triton.JITFunction.run = compile_instead
    for name, arguments in map(cases.build, SMALL):
        getattr(gpu, name)(*arguments)
    gpu.farthest_points(torch.rand(2, 5000, 3), torch.ones(2, 5000), 4)
    for dtype in (torch.float32, torch.float16):  # the largest tiles of each
        _, (features, table, weight) = cases.convolve(27, 128, 128)
        out = gpu.convolve(features.to(dtype), table, weight)
        gpu.convolve_weight_gradient(features.to(dtype), table, out)
    gpu.linear(features, weight[0].half())


if __name__ == "__main__":
    main(int(sys.argv[1]))
