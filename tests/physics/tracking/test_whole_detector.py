import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from qtorch.data.event_simulation import simulate_event
from qtorch.data.raw_event import to_event
from qtorch.data.tracking.graph_building import GraphCuts, build_graph
from qtorch.data.tracking.graph_features import to_evidence_features
from qtorch.metrics.tracks import trackml_score
from qtorch.models.reconstruction import to_tracks
from qtorch.physics.tracking import candidates
from qtorch.physics.tracking.barrel import CURVATURE_AT_1_GEV
from qtorch.physics.tracking.detector import find_surfaces, solenoid
from qtorch.physics.tracking.helix import Helix, advance
from qtorch.physics.tracking.tracks import bridge_gaps, count_layers, find_tracks
from qtorch.physics.tracking.trajectories import extend_tracks, fit_trajectories

CUTS = GraphCuts(use_truth=False, min_pt=0.1, max_z0=25)


@pytest.fixture(scope="module")
def tables():
    return simulate_event(1, 3, collisions=60)


@pytest.fixture(scope="module")
def event(tables):
    return to_event("event", tables)


@pytest.fixture(scope="module")
def graph(event):
    return build_graph(event, CUTS)


def true_tracks(event, is_counted, layers):
    """The hits' tracks, for the particles with that many layers of counted hits, and those particles."""
    owners = np.where(is_counted, event.truth.particles, -1)
    chosen = np.flatnonzero(count_layers(event.hits, owners + 1)[1:] >= layers)
    particles = event.truth.particles
    return np.where(np.isin(particles, chosen), np.searchsorted(chosen, particles), -1), chosen


@pytest.mark.parametrize(("z", "slope", "path"), [(0, 0.3, 150), (900, 4, 70), (-2100, -5, 80)])
def test_a_step_follows_the_lorentz_force(z, slope, path):
    def change(_, state):
        axial, radial = solenoid(state[2])
        field = [radial * state[0], radial * state[1], axial]
        return [*state[3:], *(CURVATURE_AT_1_GEV * np.cross(state[3:], field))]

    # With this parameter in place of time, the velocity is the momentum in GeV.
    start = [300, 100, z, 0.5, 0, 0.5 * slope]
    end = advance(Helix(300 + 100j, z, 1 + 0j, slope, -2 * CURVATURE_AT_1_GEV), path)
    flight = solve_ivp(change, (0, 4 * path), start, events=lambda _, state: state[2] - end.z, rtol=1e-9)
    x, y, _, px, py, pz = flight.y_events[0][0]
    assert end.position == pytest.approx(x + 1j * y, abs=0.15)
    assert np.angle(end.heading) == pytest.approx(np.arctan2(py, px), abs=5e-4)
    assert end.slope == pytest.approx(pz / np.hypot(px, py), rel=2e-3)


def test_the_pulls_of_the_fit_are_near_one(event, tables):
    tracks, chosen = true_tracks(event, True, layers=5)
    fitted, born = fit_trajectories(event.hits, tracks), tables.particles.iloc[chosen]
    eta, is_prompt = event.truth.eta[chosen], np.hypot(born.vx, born.vy).to_numpy() < 0.1
    pulls = [
        (fitted.pt - event.truth.pt[chosen]) / fitted.pt_error,
        (fitted.eta - eta) / fitted.eta_error,
        np.angle(np.exp(1j * fitted.phi) / (born.px + 1j * born.py)) / fitted.phi_error,
        (fitted.z0 - born.vz) / fitted.z0_error,
        (fitted.d0 - ((born.vx + 1j * born.vy).to_numpy() / np.exp(1j * fitted.phi)).imag) / fitted.d0_error,
    ]
    for region in (abs(eta) < 2, abs(eta) > 2):
        low, middle, high = np.quantile(np.array(pulls)[:, region & is_prompt], [0.159, 0.5, 0.841], axis=1)
        np.testing.assert_allclose((high - low) / 2, 1, atol=0.2)
        np.testing.assert_allclose(middle, 0, atol=0.2)
    assert (fitted.charge == born.q)[is_prompt].mean() > 0.995


def test_the_graph_holds_the_tracks_of_barrel_and_endcaps(event, graph):
    tracks = to_tracks(graph.hits, graph.edges, graph.labels)
    assert trackml_score(tracks.of_hit, event.truth.particles, event.truth.weights) > 0.9
    assert (abs(tracks.fitted.eta) > 3).mean() > 0.15
    assert np.isfinite(tracks.fitted).all(axis=None)
    assert to_evidence_features(graph).edge_features.isfinite().all()
    assert graph.beam_spot == pytest.approx(55, rel=0.3)


def test_the_scores_decide_which_forward_tracks_are_found(graph):
    scores = graph.labels * (graph.evidence["slope"] < np.sinh(2))
    eta = to_tracks(graph.hits, graph.edges, scores).fitted.eta
    assert (eta > 2.2).sum() < 0.02 * (eta < -2.2).sum()


def test_a_rejected_hit_does_not_cut_its_track():
    hits = np.column_stack(
        [np.tile([32.0, 72, 116, 172, 260, 360, 500], 2), np.repeat([0, 1], 7), np.zeros(14)]
    )
    inner = np.r_[0:6, 7:13]
    scores = np.array([0.9, 0.9, 0.1, 0.1, 0.9, 0.9, *[0.9] * 6])
    edges, scores = bridge_gaps(np.stack([inner, inner + 1]), scores, inner // 7, inner % 7)
    assert list(find_tracks(hits, edges, scores)) == [0, 0, 0, -1, 0, 0, 0, *[1] * 7]


def test_neither_threads_nor_the_order_of_hits_change_the_segments(event, monkeypatch):
    order, found = np.random.default_rng(0).permutation(len(event.hits)), []
    for threads, rows in ((1, np.sort(order)), (2, order)):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        found.append(rows[candidates.find_segments(event.hits[rows], 0.5, 25).edges])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("count", [0, 1, 200])
def test_hits_on_no_track_give_no_segments(count):
    hits = np.tile([32.0, 1.0, 5.0], (count, 1))
    assert candidates.find_segments(hits, 0.1, 25).edges.shape == (2, 0)


def test_an_event_of_too_many_combinations_is_refused(event, monkeypatch):
    monkeypatch.setattr("qtorch.physics.tracking.segments.MAX_CANDIDATES", 1000)
    with pytest.raises(ValueError, match="too dense"):
        candidates.find_segments(event.hits, 0.1, 25)


def test_tracks_of_a_barrel_graph_collect_their_endcap_hits(event):
    in_endcap = event.layers < 0
    true, _ = true_tracks(event, ~in_endcap, layers=4)
    found = extend_tracks(event.hits, in_endcap, np.where(in_endcap, -1, true))
    np.testing.assert_array_equal(found[~in_endcap], true[~in_endcap])
    is_right = in_endcap & (found == true) & (true >= 0)
    assert is_right.sum() > 0.85 * (in_endcap & (true >= 0)).sum()
    assert is_right.sum() > 0.95 * (in_endcap & (found >= 0)).sum()
    assert (find_surfaces(event.hits) >= 0).all()
