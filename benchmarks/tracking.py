"""Time each stage from the files of a generated event to its fitted tracks.

usage: python benchmarks/tracking.py RUN, a run of experiment=tracking_full
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import seconds

from qtorch.cli.checkpoint import load_run
from qtorch.cli.simulate import write_events
from qtorch.data.event_files import find_events, read_event
from qtorch.data.tracking.graph_building import GraphCuts, build_graph
from qtorch.models.reconstruction import reconstruct

model, data = load_run(sys.argv[1])
for collisions in (200, 260):
    with TemporaryDirectory() as folder:
        write_events(Path(folder), events=1, collisions=collisions)
        (files,) = find_events(folder)
        event = read_event(files, truth=True)
        stages = {
            "Read the three files": lambda files=files: read_event(files, truth=True),
            "Build the graph, HEP.TrkX cuts": lambda event=event: build_graph(event, GraphCuts()),
            "Build the graph, all hits": lambda event=event: build_graph(event, data.cuts),
            "Hits file to fitted tracks": lambda files=files: reconstruct(model, data, read_event(files)),
        }
        print(f"{collisions} collisions, {len(event.hits):,} hits")
        for name, stage in stages.items():
            print(f"  {name}: {seconds(stage):.2f} s")
