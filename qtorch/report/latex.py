"""Tables for a paper: they need only booktabs, and fit the text width of LaTeX's article class."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd

# In points. The widths of characters are rounded up from those of Computer Modern at \small.
_TEXT_WIDTH, _GAP = 345, 8
_DIGIT, _LETTER, _CAPITAL = 4.65, 4.9, 7.0
_LEAST_LABEL_WIDTH, _WIDEST_HEADING = 80, 70
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash ", "~": r"\textasciitilde ", "^": r"\textasciicircum "},
    **{"|": r"\textbar ", "<": r"\textless ", ">": r"\textgreater ", "[": "{[}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "\n": " "},
}


def latex_table(table: pd.DataFrame, footer: str = "") -> str:
    """The text in `table`, with its first column wrapped. Columns that do not fit go in a further block."""
    blocks = []
    for columns in _blocks(table):
        room = _TEXT_WIDTH - sum(_column_width(table[name]) for name in columns)
        width = max(_LEAST_LABEL_WIDTH, min(room, max(map(_width, [table.columns[0], *table.iloc[:, 0]]))))
        rows = [
            [_label(table.columns[0], width), *map(_heading, columns)],
            *(
                [_label(row[0], width), *map(_number, row[1:])]
                for row in table[[table.columns[0], *columns]].values
            ),
        ]
        head, *body = (rf"\raggedright {' & '.join(row)} \tabularnewline" for row in rows)
        layout = f"@{{}}p{{{width:.0f}pt}}{'r' * len(columns)}@{{}}"
        lines = [rf"\begin{{tabular}}{{{layout}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        blocks.append("\n".join([*lines, r"\end{tabular}"]))
    if footer:
        blocks.append(rf"\footnotesize {_label(footer, _TEXT_WIDTH)}")
    start = rf"\begingroup\centering\small\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}"
    return "\n".join([start, "\\par\\medskip\n".join(blocks), r"\par\endgroup", ""])


def _blocks(table: pd.DataFrame) -> Iterator[Sequence[str]]:
    columns: list[str] = []
    for name in table.columns[1:]:
        if (
            columns
            and sum(_column_width(table[each]) for each in (*columns, name))
            > _TEXT_WIDTH - _LEAST_LABEL_WIDTH
        ):
            yield columns
            columns = []
        columns.append(name)
    yield columns


def _column_width(cells: pd.Series) -> float:
    numbers = (_width(cell) + 2 * _DIGIT * bool(re.search(r"e[-+]\d", cell)) for cell in cells)
    return _GAP + max(*map(_width, _heading_lines(str(cells.name))), *numbers)


def _width(text: str) -> float:
    wide, narrow = sum(each.isupper() or each in "±−-+=mw" for each in text), sum(map(text.count, " .,()il"))
    digits = sum(map(str.isdigit, text))
    return _CAPITAL * wide + 3.2 * narrow + _DIGIT * digits + _LETTER * (len(text) - wide - narrow - digits)


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)


def _label(text: str, width: float) -> str:
    """A word that is wider than its column may break anywhere."""
    return " ".join(
        r"\allowbreak{}".join(map(_escaped, word)) if _width(word) > width else _escaped(word)
        for word in text.split()
    )


def _heading_lines(text: str) -> list[str]:
    lines = [""]
    for word in re.split(r"(?<=[ /_])", text):
        if lines[-1] and _width(lines[-1] + word) > _WIDEST_HEADING:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines]


def _heading(text: str) -> str:
    lines = list(map(_escaped, _heading_lines(text)))
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{" + r"\\".join(lines) + "}"


def _number(text: str) -> str:
    text = re.sub(r"e([-+]\d+)$", lambda power: rf"$\times10^{{{int(power[1])}}}$", _escaped(text))
    return re.sub(r"^(\(?)-", r"\1$-$", text)
