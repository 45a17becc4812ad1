"""Computing a parsed expression on a table, by walking its tree. Only the operations listed here exist."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import awkward as ak
import numpy as np

from qtorch.checks import suggestion
from qtorch.data.readers.table import Table
from qtorch.data.selection import functions
from qtorch.data.selection.functions import FUNCTIONS, Values, real, truth
from qtorch.data.selection.missing import blanked
from qtorch.data.selection.syntax import parse

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
_OTHER_OPERATORS: dict[type, Callable[[Values, Values], Values]] = {
    # These keep integers, since event numbers may have more digits than a float.
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.BitAnd: partial(functions.combine_bits, np.bitwise_and),
    ast.BitOr: partial(functions.combine_bits, np.bitwise_or),
}
_COMPARISONS: dict[type, Callable[[Values, Values], Values]] = {
    ast.Eq: np.equal,
    ast.NotEq: functions.unequal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def evaluate(text: str, table: Table, columns: Mapping[str, str], missing: Sequence[float] = ()) -> Values:
    """The expression in each row of `table`: a NumPy array (rows,), or an awkward array of lists.

    `columns` is what `columns_for` gives for `text`. The values in `missing` count as missing in any column.
    """
    tree = ast.Name(text) if text in columns else parse(text)
    try:
        with np.errstate(all="ignore"):
            values = _Evaluator(table, columns, missing).value(tree)
    except (ValueError, TypeError, IndexError, OverflowError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"Cannot compute {text!r} in {table.title}: {reason}") from error
    return values if getattr(values, "ndim", 0) else np.full(len(table), values)


class _Evaluator:
    def __init__(self, table: Table, columns: Mapping[str, str], missing: Sequence[float]) -> None:
        self.table, self.columns, self.missing = table, columns, missing

    def value(self, node: ast.expr) -> Values:
        return _simplified(self._compute(node))

    def _compute(self, node: ast.expr) -> Values:
        match node:
            case ast.Constant(int() | float() as number):
                return number if abs(number) < 2**63 else float(number)
            case ast.Name(name):
                return self._column(self.columns[name])
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.UnaryOp(ast.USub(), operand):
                return -real(self.value(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.UnaryOp(_, operand):
                return np.logical_not(truth(self.value(operand)))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return _ARITHMETIC[type(operator)](real(self.value(left)), real(self.value(right)))
            case ast.BinOp(left, operator, right) if type(operator) in _OTHER_OPERATORS:
                return _OTHER_OPERATORS[type(operator)](self.value(left), self.value(right))
            case ast.BinOp(_, ast.BitXor(), _):
                raise ValueError("write a power as x**2.")
            case ast.BoolOp(operator, operands):
                join = np.logical_and if isinstance(operator, ast.And) else np.logical_or
                return reduce(join, (truth(self.value(each)) for each in operands))
            case ast.Compare(left, operators, others) if all(
                type(each) in _COMPARISONS for each in operators
            ):
                pairs = zip(operators, pairwise([left, *others]), strict=True)
                return reduce(np.logical_and, (self._compare(operator, *pair) for operator, pair in pairs))
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
            case ast.Subscript(lists, index):
                return self._index(self.value(lists), index.elts if isinstance(index, ast.Tuple) else [index])
        raise ValueError(f"{ast.unparse(node)!r} is not allowed in an expression.")

    def _column(self, name: str) -> Values:
        if name not in self.table.jagged:
            return blanked(self.table.values(name), self.missing)
        lists = functions.as_lists(self.table.jagged[name])
        for placeholder in () if functions.is_boolean(lists) else self.missing:
            # The file may have held it in single precision.
            lists = ak.where((lists == placeholder) | (lists == np.float32(placeholder)), np.nan, lists)
        return lists

    def _compare(self, operator: ast.cmpop, left: ast.expr, right: ast.expr) -> Values:
        match operator, left, right:
            case (ast.Eq() | ast.NotEq(), ast.Name(name), ast.Constant(str() as text)):
                is_equal = (self.table[self.columns[name]].astype(str) == text).to_numpy()
                return is_equal if isinstance(operator, ast.Eq) else ~is_equal
        return _COMPARISONS[type(operator)](self.value(left), self.value(right))

    def _call(self, name: str, arguments: Sequence[ast.expr]) -> Values:
        if name not in FUNCTIONS:
            near = suggestion(name.rpartition(".")[2], list(FUNCTIONS))
            raise ValueError(f"there is no function {name}.{near} There are: {', '.join(FUNCTIONS)}.")
        return FUNCTIONS[name](*map(self.value, arguments))

    def _index(self, lists: Values, indices: Sequence[ast.expr]) -> Values:
        """Indices count within a row, so `X[0, 1]` is the second value of each row's first list."""
        axis = 1
        for index in indices:
            if isinstance(index, ast.Slice):
                bounds = (
                    None if each is None else self.value(each)
                    for each in (index.lower, index.upper, index.step)
                )
                lists, axis = functions.part(lists, slice(*bounds), axis), axis + 1
                continue
            position = self.value(index)
            if not isinstance(position, int) and axis > 1:
                raise ValueError("only the first index in square brackets may be computed.")
            is_mask = isinstance(position, ak.Array)
            lists = functions.masked(lists, position) if is_mask else functions.item(lists, position, axis)
            axis += is_mask
        return lists


def _simplified(values: Any) -> Values:
    """Whatever has one value in each row goes on as a NumPy array."""
    return (
        ak.to_numpy(values, allow_missing=False)
        if isinstance(values, ak.Array) and values.ndim == 1
        else values
    )
