"""Show the machine code that the gate loops become on other processors.

usage: python benchmarks/targets.py

For each target, the complex float32 kernel is built at that target's pack width and compiled for it. The
table gives the busiest loop of each routine that undoes gates. A general gate needs 44 multiplications of
whole registers, and two rotations need 32.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable

# Features of an x86 host that give the pack width; then the target's triple, processor, and multiplications.
TARGETS = {
    "AVX-512": ("+avx512f", "x86_64-unknown-linux-gnu", "skylake-avx512", r"v(fn?m(add|sub)\d+|mul)ps.*zmm"),
    "AVX2": ("+avx2,+fma", "x86_64-unknown-linux-gnu", "haswell", r"v(fn?m(add|sub)\d+|mul)ps.*ymm"),
    "NEON": ("+avx,+fma", "aarch64-unknown-linux-gnu", "neoverse-n1", r"f(mla|mls|mul)\s+v\d+\.4s"),
}


def report(name: str, routine: Callable) -> None:
    from llvmlite import binding

    from qtorch.engine.compiler import compiled_routine

    _, triple, processor, multiplication = TARGETS[name]
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(processor, opt=3)
    module = binding.parse_assembly(compiled_routine(routine, 32, True).inspect_llvm())
    module.triple, module.data_layout = triple, str(machine.target_data)
    loops = []
    for label, block in re.findall(
        r"^(\.LBB\w+):\n((?:\t.*\n)+)", machine.emit_assembly(module), re.MULTILINE
    ):
        if body := re.match(rf"(?s).*?{re.escape(label)}\n", block):
            loops.append(body.group().splitlines())
    busiest = max(loops, key=lambda lines: sum(bool(re.search(multiplication, line)) for line in lines))
    counts = [
        sum(bool(re.search(each, line)) for line in busiest) for each in (multiplication, r"\[sp|%r[sb]p\)")
    ]
    print(
        f"{name}, {routine.__name__}: {len(busiest)} instructions, "
        f"{counts[0]} vector multiplications, {counts[1]} use the stack"
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        from qtorch.engine.kernels.stages import undo_series, undo_stage, undo_twins

        for each in (undo_stage, undo_series, undo_twins):
            report(sys.argv[1], each)
    else:
        for target, (features, *_) in TARGETS.items():
            with tempfile.TemporaryDirectory() as cache:
                settings = {
                    "NUMBA_CPU_NAME": "x86-64",
                    "NUMBA_CPU_FEATURES": features,
                    "NUMBA_CACHE_DIR": cache,
                }
                subprocess.run([sys.executable, __file__, target], env=os.environ | settings, check=True)
