"""Count the instructions that one thread runs for one gate, in an H100's machine code. It needs no card.

usage: python benchmarks/gpu_instructions.py [--real] [--bits 64] [--pairs N...] [--cubin FILE]

It needs the cuda extra and `pip install nvidia-cuda-nvdisasm`. The state-vector kernel is compiled for sm_90
and disassembled. A gate's count is one turn of the loop over a stage's gates, from reading the gate to the
barrier after it, with its loop over pairs repeated as often as the pairs need. Going backward it includes
the sums over the warp, for a gate that the rows share. Other branches take their shortest side.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import networkx as nx
from cuda.pathfinder import find_nvidia_binary_utility

CAPABILITY = 9, 0
FLOATING_POINT = "FFMA", "FMUL", "FADD", "DFMA", "DMUL", "DADD"
WARP_SHUFFLES = 5
"""A loop that sums over a warp runs this many shuffles."""


class Instruction(NamedTuple):
    conditional: bool
    opcode: str
    target: str | None


class GateCost(NamedTuple):
    """The opcodes that a gate runs ``once``, and those of one ``turn`` of its loop over pairs."""

    backward: bool
    once: Counter
    turn: Counter

    @property
    def pairs_in_turn(self) -> int:
        return self.turn["STS"] // (4 if self.backward else 2)

    def for_pairs(self, pairs: int) -> tuple[int, int]:
        """All instructions, and the floating-point ones among them."""
        turns = -(-pairs // self.pairs_in_turn)
        return self.once.total() + turns * self.turn.total(), floats(self.once) + turns * floats(self.turn)


def floats(opcodes: Counter) -> int:
    return sum(opcodes[name] for name in FLOATING_POINT)


def compile_kernel(bits: int, is_complex: bool) -> bytes:
    from qtorch.engine.cuda.compiler import GpuStatePlan, Variant, machine_code

    # numba-cuda asks the current card for its capability, even when it is told which to compile for.
    card = mock.Mock(compute_capability=CAPABILITY)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        return machine_code(Variant(GpuStatePlan, bits, is_complex), CAPABILITY).cubin


def disassemble(cubin: bytes) -> str:
    if not (program := find_nvidia_binary_utility("nvdisasm")):
        raise SystemExit("The disassembler is missing: pip install nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin)
        return subprocess.run([program, "-c", file.name], capture_output=True, text=True, check=True).stdout


def control_flow(listing: str) -> nx.DiGraph:
    """The kernel's basic blocks, numbered in order, each with a Counter of its ``opcodes``."""
    blocks: list[list[Instruction]] = [[]]
    labels = {}
    for line in listing.splitlines():
        if label := re.fullmatch(r"(\.L_\w+):", line):
            blocks += [[]] if blocks[-1] else []
            labels[label[1]] = len(blocks) - 1
        elif found := re.search(r"\*/\s+(@\S+ )?([A-Z0-9]+)(\S*)(.*);", line):
            guard, opcode, modifiers, operands = found.groups()
            # BRA.DIV leads to code for a warp whose threads have parted, which these kernels avoid.
            jumps = opcode == "BRA" and modifiers != ".DIV"
            target = re.findall(r"\.L_\w+", operands)[0] if jumps else None
            blocks[-1].append(Instruction(bool(guard) or "," in operands, opcode, target))
            blocks += [[]] if target or opcode in ("EXIT", "RET") else []
    graph = nx.DiGraph()
    for number, block in enumerate(filter(None, blocks)):
        graph.add_node(number, opcodes=Counter(each.opcode for each in block))
        last = block[-1]
        if last.target:
            graph.add_edge(number, labels[last.target])
        if last.conditional or last.opcode not in ("BRA", "EXIT", "RET"):
            graph.add_edge(number, number + 1)
    entry = min(max(nx.weakly_connected_components(graph), key=len))  # The listing has small helpers too.
    return graph.subgraph({entry} | nx.descendants(graph, entry)).copy()


def loops_of(graph: nx.DiGraph) -> Iterator[tuple[int, set[int]]]:
    """The first block and all blocks of each loop, with the outer loops before the inner ones."""
    for blocks in nx.strongly_connected_components(graph):
        if graph.subgraph(blocks).number_of_edges():
            head = min(each for each in blocks if set(graph.predecessors(each)) - blocks)
            yield head, blocks
            body = graph.subgraph(blocks).copy()
            body.remove_edges_from(list(body.in_edges(head)))
            yield from loops_of(body)


def gate_costs(graph: nx.DiGraph) -> Iterator[GateCost]:
    """The cost of each loop that does arithmetic on pairs in shared memory, within the loop over gates."""
    loops = list(loops_of(graph))

    def opcodes(blocks: set[int] | list[int]) -> Counter:
        return sum((graph.nodes[each]["opcodes"] for each in blocks), Counter())

    innermost = [(head, loop) for head, loop in loops if not any(other < loop for _, other in loops)]
    shuffling = {block for _, loop in innermost if opcodes(loop)["SHFL"] for block in loop}
    for head, loop in innermost:
        turn = opcodes(loop)
        if not (turn["LDS"] == turn["STS"] > 0 and floats(turn) >= 2 * turn["STS"]):
            continue
        outer_head, outer = next((first, blocks) for first, blocks in reversed(loops) if loop < blocks)
        if not opcodes(outer)["BAR"]:
            continue
        body = graph.subgraph(outer).copy()
        ends = list(body.predecessors(outer_head))
        body.remove_edges_from(
            [(a, b) for first, blocks in loops for a, b in graph.in_edges(first) if a in blocks]
        )
        before = nx.shortest_path(body, outer_head, head, lambda _, block, __: opcodes([block]).total())

        # After the pairs, the way on is the shortest that leaves out no shuffle, atomic sum or barrier.
        def preference(path: list[int]) -> tuple[int, ...]:
            counts = opcodes(path)
            return counts["SHFL"], counts["REDG"], counts["BAR"], -counts.total()

        best = {head: [head]}
        for block in nx.topological_sort(body):
            if paths := [best[each] + [block] for each in body.predecessors(block) if each in best]:
                best[block] = max(paths, key=preference)
        after = max((best[each] for each in ends if each in best), key=preference)
        outside = [block for block in before + after if block not in loop]
        repeats = [block for block in outside if block in shuffling] * (WARP_SHUFFLES - 1)
        once = opcodes(outside + repeats)
        yield GateCost(once["SHFL"] > 0, once, turn)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--real", action="store_true", help="the kernel for circuits of real gates")
    parser.add_argument("--bits", type=int, choices=[32, 64], default=32)
    parser.add_argument("--pairs", type=int, nargs="+", default=[4, 8, 16], help="pairs for each thread")
    parser.add_argument("--cubin", type=Path, help="count in this file, such as another version's kernel")
    arguments = parser.parse_args()
    cubin = (
        arguments.cubin.read_bytes()
        if arguments.cubin
        else compile_kernel(arguments.bits, not arguments.real)
    )
    costs = list(gate_costs(control_flow(disassemble(cubin))))
    print("pass      gate      pairs  instructions  floating point  share")
    for backward, direction in enumerate(("forward", "backward")):
        alike = [each for each in costs if each.backward == backward]
        work = [floats(each.turn) // each.pairs_in_turn for each in alike]
        kinds = {"real": min(work)} if arguments.real else {"general": max(work), "rotation": min(work)}
        for kind, amount in kinds.items():
            for pairs in arguments.pairs:
                # The kernel has several such loops, and the slowest one counts.
                total, useful = max(
                    each.for_pairs(pairs) for each, has in zip(alike, work, strict=True) if has == amount
                )
                print(f"{direction:10}{kind:10}{pairs:5}{total:14}{useful:16}{useful / total:7.0%}")


if __name__ == "__main__":
    main()
