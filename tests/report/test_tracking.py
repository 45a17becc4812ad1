import numpy as np

from qtorch.report.tracking import event_display


def test_the_event_display_sorts_edges_by_outcome(events):
    labels = events[0].labels
    predictions = labels.copy()
    predictions[np.flatnonzero(labels == 1)[:3]] = 0
    predictions[np.flatnonzero(labels == 0)[:2]] = 1
    for axes in event_display(events[0], predictions).axes:
        drawn = {lines.get_label().split(" (")[0]: len(lines.get_segments()) for lines in axes.collections}
        assert drawn == {
            "Fake, rejected": (labels == 0).sum() - 2,
            "True, found": labels.sum() - 3,
            "True, missed": 3,
            "Fake, accepted": 2,
        }
