"""Plan a tree contraction, by writing the sums and products of `propagation` as lines of arithmetic."""

from collections.abc import Iterable
from functools import reduce

from qtorch.circuit.fusion import Fused, Operation, is_real
from qtorch.circuit.program import CONSTANT, Program, Unitary, projector_terms
from qtorch.engine.blueprint import Blueprint, Precision
from qtorch.engine.kernels.contraction import ContractionPlan, Line, Result
from qtorch.engine.kernels.feed import ONE, ZERO
from qtorch.engine.propagation import IDENTITY, Branch, Masks, Node, Spin, cluster_tree, masks, pull_back
from qtorch.engine.slots import Slots

LINE_CYCLES = 15
"""The cost of a line, forward and backward."""
MAX_CONTROLS = 3
MAX_MARGINAL_WIRES = 5

Clusters = Iterable[tuple[int, int | None]]
Signed = tuple[int, int]
"""A value as a sign and a slot. The sign 0 stands for a value that is always zero."""


def plan_contraction(
    program: Program, operations: list[Operation], precision: Precision, max_words: float
) -> Blueprint | None:
    """Plan a contraction, unless the program allows none or it follows over ``max_words`` words."""
    wide = any(each.amplitudes or len(each.wires) > MAX_MARGINAL_WIRES for each in program.marginals)
    if program.preparation or wide or any(map(_is_unsupported, operations)):
        return None
    outcomes = [term for marginal in program.marginals for term in projector_terms(marginal)]
    terms = [*program.terms, *outcomes]
    nodes, roots = cluster_tree(operations, program.wires)
    words = [masks(term.word) for term in terms]
    recipes = _recipes(nodes, roots, words, is_real(program, operations), max_words)
    if recipes is None:
        return None

    turning = [node.gate for node, recipe in zip(nodes, recipes, strict=True) if _has_sum(recipe)]
    angles = [gate.angle for gate in turning if isinstance(gate, Spin)]
    slots = Slots(
        program.operands, angles, (term.column for term in terms), rows_in_lanes=not precision.on_gpu
    )
    writer = _Writer(slots)
    for node, recipe in zip(nodes, recipes, strict=True):
        writer.values.append({word: writer.after(node, branches) for word, branches in recipe.items()})
    results = []
    for term, word in zip(terms, words, strict=True):
        sign, source = writer.expectation(roots, word)
        results.append(Result(slots.of_column(term.column), sign * term.coefficient, source))

    lines = list(writer.lines)
    probabilities = sorted({slots.of_column(term.column) for term in outcomes})
    first = slots.reserve(len(lines))
    plan = ContractionPlan(slots.shared, slots.per_row, slots.output, first, lines, results, probabilities)
    summary = (
        f"tree contraction on {program.wires} wires: {len(program.gates)} gates in {len(lines)} products"
    )
    cycles = LINE_CYCLES * (len(lines) + 3 * len(slots.per_row.angles) + len(results) + 10)
    return Blueprint(summary, plan, plan, plan, precision.lanes, cycles, slots.count)


def _is_unsupported(operation: Operation) -> bool:
    return isinstance(operation, Unitary) or (
        isinstance(operation, Fused) and len(operation.controls) > MAX_CONTROLS
    )


def _has_sum(recipe: dict[Masks, tuple[Branch, ...]]) -> bool:
    return any(len(branches) > 1 for branches in recipe.values())


def _recipes(
    nodes: list[Node], roots: Clusters, words: list[Masks], real: bool, max_words: float
) -> list[dict[Masks, tuple[Branch, ...]]] | None:
    """For each node, the words that are needed after its gate, and what each is made of."""
    recipes: list[dict[Masks, tuple[Branch, ...]]] = [{} for _ in nodes]

    def demand(clusters: Clusters, word: Masks) -> None:
        for members, node in clusters:
            part = word[0] & members, word[1] & members
            if node is not None and part != IDENTITY:
                recipes[node].setdefault(part, ())

    for word in words:
        demand(roots, word)
    for node, recipe in zip(reversed(nodes), reversed(recipes), strict=True):
        max_words -= len(recipe)
        if max_words < 0:
            return None
        # In a real state, a word with an odd number of Ys has the expectation zero. A reflection is real only
        # as a whole, not between the constant rotations that make it up.
        real_here = real and not (isinstance(node.gate, Spin) and node.gate.angle.operand == CONSTANT)
        for word in recipe:
            if not (real_here and (word[0] & word[1]).bit_count() & 1):
                recipe[word] = pull_back(node.gate, word)
                for branch in recipe[word]:
                    demand(node.clusters, branch.word)
    return recipes


class _Writer:
    """Writes lines in time order, leaving out repeats and whatever is known to be 0 or 1."""

    def __init__(self, slots: Slots) -> None:
        self.lines: dict[Line, int] = {}
        self.values: list[dict[Masks, Signed]] = []
        self._slots = slots

    def expectation(self, clusters: Clusters, word: Masks) -> Signed:
        """A word's expectation in a product of clusters."""
        sign, factors = 1, []
        for members, node in clusters:
            part = word[0] & members, word[1] & members
            if part != IDENTITY:
                part_sign, slot = (int(not part[0]), ONE) if node is None else self.values[node][part]
                sign *= part_sign
                factors.append(slot)
        if not sign:
            return 0, ZERO
        return sign, reduce(self._multiply, factors, ONE)

    def after(self, node: Node, branches: tuple[Branch, ...]) -> Signed:
        """The sum of some branches of a node's gate."""
        addends = []
        for branch in branches:
            sign, slot = self.expectation(node.clusters, branch.word)
            if sign:
                weight = ONE if branch.weight is None else self._cosine(node) + branch.weight
                addends.append((sign * branch.sign, weight, slot))
        if len(addends) == 2:
            (sign, a, b), (other_sign, c, d) = addends
            return sign, self._write(Line(a, b, sign * other_sign, c, d))
        return (addends[0][0], self._multiply(*addends[0][1:])) if addends else (0, ZERO)

    def _cosine(self, node: Node) -> int:
        assert isinstance(node.gate, Spin)
        return self._slots.of_angle(node.gate.angle)

    def _multiply(self, a: int, b: int) -> int:
        return b if a == ONE else a if b == ONE else self._write(Line(a, b, 0, ZERO, ZERO))

    def _write(self, line: Line) -> int:
        return self.lines.setdefault(line, self._slots.count + len(self.lines))
