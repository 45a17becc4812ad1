"""`qtorch compare`: a table and overlaid plots of several runs, with errors and paired differences."""

import argparse
from datetime import datetime
from pathlib import Path

import qtorch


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
    parser.add_argument(
        "--label",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="write NEW in place of a row's label, a column's title or an axis label (repeatable)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Print the comparison, and write its page, tables and figures."""
    output = arguments.output or Path("runs/compare", f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
    comparison = qtorch.compare(
        *arguments.runs,
        output=output,
        metrics=arguments.metric,
        against=arguments.against,
        labels=dict(arguments.label),
    )
    for table in (comparison.table, comparison.difference_table):
        if not table.empty:
            print(table.to_string(index=False), end="\n\n")
    print(*comparison.notes, sep="\n")
    print(f"\nReport: {output / 'report.html'}")
