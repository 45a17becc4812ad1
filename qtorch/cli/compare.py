"""`qtorch compare`: a table and overlaid plots of several runs, with errors over seeds."""

import argparse
import logging
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qtorch.report.compare import Comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "runs",
        type=Path,
        nargs="+",
        metavar="RUN",
        help="a run folder, or a folder of them such as a sweep's",
    )
    parser.add_argument("--output", type=Path, help="a new or empty folder; by default runs/compare/TIME")
    parser.add_argument(
        "--metric",
        action="append",
        default=[],
        help="a column, from metrics.json; the first is plotted (repeatable)",
    )
    parser.add_argument(
        "--against",
        action="append",
        default=[],
        metavar="SETTING",
        help="plot against this setting, such as data.train_size; by default each swept number (repeatable)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Print the comparison, and write its page, tables and figures."""
    from qtorch.cli.compare_runs import find_runs, read_run
    from qtorch.report.compare import compare

    output = arguments.output or Path("runs/compare", f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise FileExistsError(
            f"--output {output} is not a new or empty folder. Choose another, or delete it."
        )
    finished, unfinished = find_runs(arguments.runs)
    comparison = compare([read_run(folder) for folder in finished], arguments.metric, arguments.against)
    comparison.notes.extend(f"Left out {folder}: it has not finished." for folder in unfinished)
    print(comparison.table.to_string(index=False), "", *comparison.notes, sep="\n")
    _write(comparison, output)
    print(f"\nReport: {output / 'report.html'}")


def _write(comparison: "Comparison", folder: Path) -> None:
    from matplotlib import rc_context

    from qtorch.cli.run_folder import atomic_write, write_table, write_text
    from qtorch.report.compare import render_html, render_latex

    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / "report.html", render_html(comparison))
    write_text(folder / "table.tex", render_latex(comparison))
    write_table(folder / "table.csv", comparison.numbers)
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # It lists every glyph that it embeds.
    with rc_context({"pdf.fonttype": 42}):  # Journals refuse matplotlib's default Type 3 fonts.
        for stem, section in comparison.figures.items():
            with atomic_write(folder / f"{stem}.pdf") as temporary:
                section.figure.savefig(temporary, format="pdf")
