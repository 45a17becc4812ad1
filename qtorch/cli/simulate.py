"""Writing simulated events in TrackML's format: qtorch simulate FOLDER."""

import argparse
from pathlib import Path
from typing import Annotated

from qtorch.runs.run_folder import write_text

_MAX_COLLISIONS = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    parser.add_argument("--events", type=int, default=10, help="how many to write (10)")
    parser.add_argument("--seed", type=int, default=1, help="training uses seed 0 (1)")
    parser.add_argument("--collisions", type=int, help="the pile-up (140 to 260, drawn for each event)")


def run(arguments: argparse.Namespace) -> None:
    """Run the command."""
    write_events(arguments.folder, arguments.events, arguments.seed, arguments.collisions)
    print(f"Wrote {arguments.events} GENERATED events to {arguments.folder}")


def write_events(folder: Path, events: int, seed: int = 1, collisions: int | None = None) -> None:
    """Write the hits, truth and particles files of each event, and a note that they are generated."""
    from pydantic import Field

    from qtorch.arguments import Count, Seed, check
    from qtorch.data.event_files import GENERATED_MARK
    from qtorch.data.event_simulation import simulate_event
    from qtorch.runs.tables import write_table

    check("events", events, Count)
    check("seed", seed, Seed)
    check("collisions", collisions, Annotated[Count, Field(le=_MAX_COLLISIONS)] | None)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Name a new folder.")
    write_text(folder / GENERATED_MARK, f"Events of qtorch's simulation, with seed {seed}.\n")
    for number in range(events):
        tables = simulate_event(number, seed, collisions)
        for kind, table in tables._asdict().items():
            decimals = dict.fromkeys(table, 5) | {"weight": 12}
            write_table(folder / f"event{number:09d}-{kind}.csv", table.round(decimals))
