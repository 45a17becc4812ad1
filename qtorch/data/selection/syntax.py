"""Parsing an expression such as `(MET > 20) & (Jet_pt[0] > 30)`. Nothing is ever run as Python."""

import ast
import re
from contextlib import suppress
from functools import lru_cache

from qtorch.data.readers.table import NamedColumns

MAX_LENGTH = 2000

_TOKEN = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|&&|\|\||!(?!=)""")
_ROOT_OPERATORS = {"&&": " and ", "||": " or ", "!": "~"}
_CONSTANTS = {"pi": 3.141592653589793, "true": True, "false": False}


@lru_cache(maxsize=1024)
def parse(text: str) -> ast.expr:
    """The syntax tree of `text`, in which each column, dotted or in backticks, is one `ast.Name`."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    quoted: dict[str, str] = {}

    def as_python(token: re.Match[str]) -> str:
        if token[0].startswith("`"):
            quoted[stand_in := f"_quoted_{len(quoted)}_"] = token[0][1:-1]
            return stand_in
        return _ROOT_OPERATORS.get(token[0], token[0])

    try:
        tree = ast.parse(_TOKEN.sub(as_python, " ".join(text.splitlines())).strip(), mode="eval").body
        result: ast.expr = _Names(quoted).visit(tree)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(
            "it is no valid expression. Put a name with spaces or signs in `backticks`."
        ) from error
    return result


def names_in(text: str) -> list[str]:
    """Every name that `text` could refer to: itself, and the columns that it names as an expression."""
    with suppress(ValueError):
        return list(dict.fromkeys([text, *_columns(parse(text))]))
    return [text]


def columns_for(text: str, table: NamedColumns) -> dict[str, str]:
    """The columns of `table` that `text` needs, by the names that it gives them.

    A column of exactly that name comes first, so that one named `p(T)` or `3` is no expression.
    """
    if (found := table.find(text)) is not None:
        return {text: found}
    try:
        names = _columns(parse(text))
    except ValueError as error:
        if not re.search(r"[-+*/<>=&|()\[\]]", text):
            table.require(text)
        raise ValueError(f"{table.title} has no column {text[:200]!r}, and {error}") from error
    if not names and text.isdigit() and "0" in table:
        table.require(text)  # In a table with numbered columns, this is no constant.
    return {name: table.require(name) for name in names}


def _columns(tree: ast.expr) -> list[str]:
    functions = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions]


class _Names(ast.NodeTransformer):
    def __init__(self, quoted: dict[str, str]) -> None:
        self.quoted = quoted

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _CONSTANTS:
            return ast.copy_location(ast.Constant(_CONSTANTS[node.id]), node)
        return ast.copy_location(ast.Name(self.quoted.get(node.id, node.id)), node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        parent = node.value if isinstance(node.value, ast.Name) else self.visit(node.value)
        if not isinstance(parent, ast.Name):
            raise ValueError("a dot can only join the parts of a column's name, as in Jet.pt[0].")
        return ast.copy_location(ast.Name(f"{parent.id}.{node.attr}"), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """Python would read `a > 1 & b > 2` as `a > (1 & b) > 2`."""
        for operand in (node.left, *node.comparators):
            if isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.BitAnd | ast.BitOr):
                is_bracketed = (operand is node.left and node.col_offset < operand.col_offset) or (
                    operand is node.comparators[-1] and node.end_col_offset != operand.end_col_offset
                )
                if not is_bracketed:
                    raise ValueError("& and | need brackets around each comparison, as in (a > 1) & (b > 2).")
        return self.generic_visit(node)
