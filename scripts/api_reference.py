"""Writes docs/api.md from the package's signatures and docstrings: python -m scripts.api_reference.

It reads the source and imports nothing, so the page is the same with any version of any library.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"

Definition = ast.ClassDef | ast.FunctionDef

_INTRODUCTION = """\
# Python API

Shapes are in brackets, such as (batch, features). A class also has the members of its base class.
`Count`, `Wires`, `Layers`, `Rounds`, `Whole` and `Seed` are whole numbers, and `Number`, `Positive`,
`NonNegative` and `Share` are finite numbers. A constructor checks their bounds.
`python -m scripts.api_reference` writes this page from the source."""
_ALSO_PUBLIC = {
    "qtorch.backends": ["Device"],
    "qtorch.backends.device": ["Batch"],
    "qtorch.backends.plugin": ["QTorchQubit"],
    "qtorch.circuit.program": ["Program", "Rotation", "Reflection", "Channel", "Angle", "Term", "Marginal"],
    "qtorch.cli.checkpoint": ["load_run"],
    "qtorch.data.event_files": ["find_events", "read_event"],
    "qtorch.data.selection.samples": ["Sample"],
    "qtorch.metrics.tagging": ["best_cut", "tag", "tagging_summary"],
    "qtorch.models.reconstruction": [
        "score_edges",
        "to_tracks",
        "reconstruct",
        "judge_graph",
        "Tracks",
        "Verdict",
    ],
    "qtorch.models.stepwise": ["StepwiseModule"],
    "qtorch.physics.luescher": ["extrapolate"],
    "qtorch.physics.system": ["System", "TrialState"],
}
"""What the manual uses but no `__all__` names. Those lists also say what a saved config may build."""


def page() -> str:
    """The whole reference. A name that several modules export stands under the first."""
    sources = {_module_name(path): ast.parse(path.read_bytes()) for path in (ROOT / "qtorch").rglob("*.py")}
    index, entries, seen = ["| Import from | Names |", "|---|---|"], [], set()
    for module in sorted(sources):
        names = [*_exports(sources[module]), *_ALSO_PUBLIC.get(module, [])]
        definitions = [found for name in names if (found := _find(name, module, sources)) not in seen]
        if definitions:
            seen.update(definitions)
            links = ", ".join(f"[{node.name}](#{node.name.lower()})" for node in definitions)
            index.append(f"| `{module}` | {links} |")
            entries += [f"## {module}", _prose(sources[module])]
            entries += [part for node in definitions for part in _entry(node)]
    return "\n\n".join(filter(None, [_INTRODUCTION, "\n".join(index), *entries])) + "\n"


def _module_name(path: Path) -> str:
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def _exports(source: ast.Module) -> list[str]:
    for node in source.body:
        match node:
            case ast.Assign(targets=[ast.Name("__all__")]):
                return sorted(ast.literal_eval(node.value), key=str.lower)
    return []


def _find(name: str, module: str, sources: dict[str, ast.Module]) -> Definition:
    """The definition of `name`, following imports from `module`."""
    for node in ast.walk(sources[module]):
        if isinstance(node, Definition) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return _find(name, str(node.module), sources)
    raise LookupError(f"{module} has no class or function {name}.")


def _entry(node: Definition) -> Iterator[str]:
    yield f"### {node.name}"
    if isinstance(node, ast.FunctionDef):
        yield from (_fenced(_signature(node)), _prose(node))
        return
    bases = ", ".join(map(ast.unparse, node.bases))
    lines = [f"class {node.name}({bases})" if bases else f"class {node.name}"]
    functions = {member.name: member for member in node.body if isinstance(member, ast.FunctionDef)}
    if "__init__" in functions:
        lines.append(_signature(functions["__init__"], node.name))
    yield from (_fenced("\n".join(lines)), _prose(node), "\n".join(_members(node)))


def _members(node: ast.ClassDef) -> Iterator[str]:
    """Fields, and the public methods that have a docstring. Those without one override a base class's."""
    for member, following in pairwise([*node.body, ast.Pass()]):
        match member, following:
            case ast.AnnAssign(target=ast.Name(name)), _ if name.startswith("_"):
                pass
            case ast.FunctionDef(name=name), _ if name == "__call__" or not name.startswith("_"):
                if text := ast.get_docstring(member):
                    yield _item(_signature(member), text)
            case ast.AnnAssign() | ast.Assign(), ast.Expr(ast.Constant(str(text))):
                yield _item(ast.unparse(member), text)
            case ast.AnnAssign(), _ if node.decorator_list or "NamedTuple" in map(ast.unparse, node.bases):
                yield _item(ast.unparse(member), "")


def _signature(node: ast.FunctionDef, name: str | None = None) -> str:
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args))
    if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
        return f"{node.name}: {ast.unparse(node.returns or ast.Name('Any'))}"
    result = f" -> {ast.unparse(node.returns)}" if node.returns and name is None else ""
    return f"{name or node.name}({arguments}){result}"


def _fenced(code: str) -> str:
    """Signatures, with long ones broken before an argument."""
    lines = (re.sub(r" (?!\*{0,2}\w+: )", "\0", line) for line in code.splitlines())
    wrapped = (textwrap.fill(line, 100, subsequent_indent="    ", break_long_words=False) for line in lines)
    return "\n".join(["```text", *wrapped, "```"]).replace("\0", " ")


def _item(code: str, text: str) -> str:
    return f"- `{code}`: {' '.join(text.split())}" if text else f"- `{code}`"


def _prose(node: Definition | ast.Module) -> str:
    """The docstring, with its `Args:` section as a table."""
    text, _, rest = (ast.get_docstring(node) or "").partition("\n\nArgs:\n")
    arguments, _, closing = rest.partition("\n\n")
    items = re.findall(r"^ {4}(\S[\w*, ]*): (.*(?:\n(?! {4}\S[\w*, ]*: ).*)*)", arguments, re.MULTILINE)
    rows = [f"| `{name}` | {' '.join(meaning.replace('|', '&#124;').split())} |" for name, meaning in items]
    table = "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [text, table, closing]))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
