from dataclasses import replace

import pytest
import torch

from qtorch.data.tracking.graph_features import to_features
from qtorch.physics.tracking.segments import consecutive_segments, wrap_angle


@pytest.mark.parametrize(("mirror", "turn"), [((1, 1, 1), 2.0), ((1, -1, 1), 0), ((1, 1, -1), 0)])
def test_features_share_the_symmetries_of_the_detector(events, mirror, turn):
    hits = events[0].hits * mirror
    hits[:, 1] = wrap_angle(hits[:, 1] + turn)
    torch.testing.assert_close(to_features(replace(events[0], hits=hits))[1:], to_features(events[0])[1:])


def test_the_kink_cut_keeps_the_pairs_of_true_tracks(events):
    event = events[0]
    true_pairs = event.labels[consecutive_segments(event.edges)].all(axis=0).sum()
    assert event.labels[to_features(event).pairs].all(axis=0).sum() == true_pairs > 1000
