import numpy as np
import pytest

from qtorch.models.adapt import AdaptVQE
from qtorch.physics.shell.snt import read_snt

# Two neutron orbits above 4He, with made-up numbers.
SNT = """! a comment
0 2 2 2
1 0 1 1 1 ! p1/2
2 0 1 3 1
2 0
1 1 2.0
2 2 1.0
5 1 3 -1
1 1 1 1 0 -1.0
1 1 2 2 0 -4.0
2 2 2 2 0 -3.0
1 2 2 2 2 1.5
1 2 1 2 1 0.5
"""


@pytest.fixture
def write(tmp_path):
    def save(text):
        (tmp_path / "force.snt").write_bytes(text.encode())
        return tmp_path / "force.snt"

    return save


def test_two_nucleons_have_the_coupled_spectrum_with_its_mass_scaling(nucleus, write):
    zero = np.linalg.eigvalsh([[4 - 0.5, -2.0], [-2.0, 2 - 1.5]])
    two = np.linalg.eigvalsh([[3.0, 0.75], [0.75, 2.0]])
    assert nucleus("6He", write(SNT)).exact_energies(9) == pytest.approx(sorted([*zero, *two, 3.25]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SNT.replace("\n", "\r\n\r\n"),
        SNT.replace(" ", "\t").replace("!", "#").rstrip(),
        SNT.replace("1 1 2 2 0 -4.0", "2, 2, 1, 1, 0, -0.4D+01"),
        SNT.replace("1 2 2 2 2 1.5", "2 1 2 2 2 -1.5"),
        SNT.replace("1 2 1 2 1", "2 1 1 2 1"),
        SNT.replace("\n2 0\n", "\n2 1 14.0\n"),
        SNT.replace("0.5\n", "0.50 ! the end"),
        SNT.replace("5 1 3", "7 1 3") + "2 2 1 1 0 -4.0\n2 2 2 2 1 0.0\n",
    ],
)
def test_other_ways_to_write_the_same_file(write, text):
    assert read_snt(write(text)) == read_snt(write(SNT))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (SNT, "", "ends before the numbers of proton orbits"),
        (SNT, "<html>", "line 1.*found '<html>'"),
        ("5 1 3", "6 1 3", "ends before two-body element 6 of 6"),
        ("5 1 3", "4 1 3", "line 13.*goes on after"),
        ("5 1 3 -1", "5 1", "with a mass and a power"),
        ("5 1 3 -1", "5 10 20", "method 0, or 1"),
        ("\n2 0\n", "\n2 10 20\n", "one-body elements with method 0 or 1"),
        ("1 0.5\n", "1 0.", "line 13.*cut inside its last number"),
        ("1 0.5\n", "1 0", "cut inside its last number"),
        ("1.5\n1 2 1 2 1 0.5\n", "1.25\n1 2 1 2 1 0.5", "cut inside its last number"),
        ("-4.0", "nan", "line 10.*expected two-body element 2"),
        ("-4.0", "-4,0", "line 10"),
        ("2 0 1 3 1", "2 0 1 5 1", "2j = 2l ± 1"),
        ("2 0 1 3 1", "2 0 1 3 -1", "2tz = 1"),
        ("2 0 1 3 1", "2 0 500 1001 1", "at most 126"),
        ("2 2 1.0", "1 2 1.0", "only diagonal"),
        ("2 2 1.0", "1 1 1.0", "already has another energy"),
        ("2 2 2 2 0", "2 2 2 3 0", "numbered from 1 to 2"),
        ("2 2 2 2 0", "2 2 2 2 1", "cannot scatter"),
        ("2 2 2 2 0", "2 2 1 1 0", "another value"),
    ],
)
def test_a_malformed_file_is_refused(write, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        read_snt(write(SNT.replace(old, new)))


def test_a_negative_core_counts_holes_and_scales_with_the_true_mass(nucleus, write):
    holes = nucleus("8He", write(SNT.replace("0 2 2 2", "0 2 2 -8").replace("5 1 3", "5 1 4")))
    assert "neutrons, the qubits and occupations count holes" in holes.describe()[-1]
    assert holes.exact_energies(9) == pytest.approx(nucleus("6He", write(SNT)).exact_energies(9))
    with pytest.raises(ValueError, match="N from 2 to 8"):
        nucleus("11He", write(SNT.replace("0 2 2 2", "0 2 2 -8")))


@pytest.mark.parametrize("spectators", [[(5, 11), (6, 13)], [(5, 11), (6, 13), (7, 15), (8, 17)]])
def test_qubits_past_the_first_word_behave_like_any_others(nucleus, write, spectators):
    """Orbits that lie high and feel no force push the neutrons to the qubits 58 to 63, or 92 to 97."""
    protons = [(0, 1, 3), (0, 1, 1)], [(0, ell, two_j) for ell, two_j in [*spectators, (12, 25)]]

    def system(extra):
        orbits = [(*each, -1) for each in protons[0] + extra] + [(*each, 1) for each in protons[0]]
        places = [1, 2, len(orbits) - 1, len(orbits)]
        energies = [(1.0, 2.0)[places.index(i) % 2] if i in places else 99 for i in range(1, len(orbits) + 1)]
        force = nucleus("7Li").interaction.elements
        lines = [
            (len(orbits) - 2, 2, 2, 2),
            *((index, *orbit) for index, orbit in enumerate(orbits, 1)),
            (len(orbits), 0),
            *((index, index, energy) for index, energy in enumerate(energies, 1)),
            (len(force), 0),
            *((*(places[x] for x in (a, b, c, d)), j, v) for ((a, b, j), (c, d, _)), v in force.items()),
        ]
        return nucleus("7Li", write("".join(" ".join(map(str, line)) + "\n" for line in lines)))

    narrow, wide = system([]), system(protons[1])
    assert wide.wires >= 64
    model = AdaptVQE(wide, max_layers=100)
    list(model.steps())
    copy = AdaptVQE(wide)
    copy.load_state_dict(model.state_dict())
    state, (exact,) = copy.levels[0].amplitudes(wide), narrow.exact_states()[1]
    assert wide.exact_energies(3) == pytest.approx(narrow.exact_energies(3))
    assert wide.energy(state) == pytest.approx(narrow.energy(exact))
    assert wide.spin(state) == pytest.approx(narrow.spin(exact), abs=1e-3)
    assert wide.occupations(state)["n 0p1/2"] == pytest.approx(narrow.occupations(exact)["n 0p1/2"], abs=1e-3)


def test_lanczos_finds_levels_at_exactly_zero(nucleus, write):
    system = nucleus("9He", write("0 2 2 2\n1 0 4 9 1\n2 0 5 11 1\n1 0\n1 1 0.0\n1 0\n1 1 1 1 0 5.0\n"))
    assert len(system.space) > 400
    assert system.exact_energies(2) == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.parametrize("count", [3, 6, 12])
def test_lanczos_finds_every_state_of_a_degenerate_level(nucleus, write, count):
    # A pairing force in one orbit: E = −G (n − v)(2Ω + 2 − n − v)/4, with seniority v and V = −GΩ.
    system = nucleus("10He", write("0 1 2 2\n1 0 9 19 1\n1 0\n1 1 0.0\n1 0\n1 1 1 1 0 -10.0\n"))
    assert len(system.space) > 400
    energies, states = system.exact_states(count)
    assert energies == pytest.approx([-24, *[-14] * 9, -6, -6][:count])
    np.testing.assert_allclose(states @ states.T, np.eye(count), atol=1e-7)


def test_a_space_across_major_shells_says_what_it_leaves_in(nucleus, write):
    assert "centre of mass" not in nucleus("6He", write(SNT)).describe()[-1]
    across = write("0 2 2 2\n1 0 1 1 1\n2 1 0 1 1\n0 0\n0 0\n")
    assert "centre of mass" in nucleus("6He", across).describe()[-1]


@pytest.mark.parametrize("name", ["6Li", "11He", "3He"])
def test_a_nucleus_outside_the_space_is_refused(nucleus, write, name):
    with pytest.raises(ValueError, match=r"outside the valence space.*N from 2 to 8"):
        nucleus(name, write(SNT))
