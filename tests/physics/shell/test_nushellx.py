import numpy as np
import pytest

from qtorch.physics.shell.nushellx import read_int
from qtorch.physics.shell.snt import read_snt

# The p shell, with made-up numbers.
SP = "! p shell\nt\n4 2\n2\n1 2\n1 1 1 1\n2 1 1 3\n"
INT = """! a comment
-7 2.0 1.0 4.0 3.0 1.0
1 1 1 1 0 1 -1.0
1 1 2 2 0 1 -4.0
2 2 2 2 0 1 -3.0
1 2 1 2 1 1 0.5
1 2 1 2 1 0 -6.0
1 2 2 2 1 0 2.0
2 2 2 2 3 0 -7.0
"""


@pytest.fixture
def write(tmp_path):
    def save(text=INT, space=SP):
        (tmp_path / "force.sp").write_bytes(space.encode())
        (tmp_path / "force.int").write_bytes(text.encode())
        return tmp_path / "force.int"

    return save


def test_a_proton_and_a_neutron_have_the_levels_of_both_isospins(nucleus, write):
    # At A = 6 the force is halved.
    triplet = [*np.linalg.eigvalsh([[4 - 0.5, -2], [-2, 2 - 1.5]]), 3.25, 3, 2]
    singlet = [*np.linalg.eigvalsh([[3 - 3, 1], [1, 2]]), 4, 3, 2 - 3.5]
    assert nucleus("6He", write()).exact_energies(20) == pytest.approx(sorted(triplet))
    assert nucleus("6Be", write()).exact_energies(20) == pytest.approx(sorted(triplet))
    assert nucleus("6Li", write()).exact_energies(20) == pytest.approx(sorted(triplet + singlet))


@pytest.mark.parametrize("form", ["t", "pn"])
def test_usdb_gives_the_same_levels_in_both_forms(nucleus, write, real_data, form):
    snt = real_data / "interactions" / "usdb.snt"
    usdb, rows = read_snt(snt), []
    for ((a, b, j), (c, d, _)), value in usdb.elements.items():
        if max(b, d) < 3:
            rows += [(a + n, b + n, c + n, d + n, j, 1, value) for n in ((0, 3) if form == "pn" else (0,))]
        elif a < 3 and (form == "pn" or (a <= b - 3 and c <= d - 3)):
            # The T = 1 part of a proton-neutron element is that of two protons, and the rest has T = 0.
            triplet, whole = 1.0, value
            for x, y in ((a, b - 3), (c, d - 3)):
                triplet *= -((-1) ** ((usdb.orbits[x].two_j + usdb.orbits[y].two_j) // 2 + j)) if x > y else 1
                whole *= 1 if x == y else np.sqrt(2)
            sides = (*sorted((a, b - 3)), j), (*sorted((c, d - 3)), j)
            triplet *= usdb.elements.get((min(sides), max(sides)), 0)
            n = 3 if form == "t" else 0
            rows += [(a, b - n, c, d - n, j, 0, round(whole - triplet, 4))]
            rows += [(a, b, c, d, j, 1, triplet)] if form == "pn" else []
    orbits = usdb.orbits[: 3 if form == "t" else 6]
    space = f"{form}\n16 8\n{len(orbits)}\n{'1 3' if form == 't' else '2 3 3'}\n"
    space += "".join(f"{i} {each.nodes + 1} {each.ell} {each.two_j}\n" for i, each in enumerate(orbits, 1))
    text = f"-999 {' '.join(map(str, usdb.energies[: len(orbits)]))} 16 18 0.3\n"
    text += "".join(f"{a + 1} {b + 1} {c + 1} {d + 1} {j} {t} {v}\n" for a, b, c, d, j, t, v in rows)
    expected = nucleus("19F", snt).exact_energies(8)
    assert nucleus("19F", write(text, space)).exact_energies(8) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + INT.replace("\n", "\r\n\r\n"),
        INT.replace(" ", ", ").rstrip(),
        INT.replace("-7 2.0", "-999 2.0"),
        INT.replace("1 2 2 2 1 0 2.0", "2 2 2 1 1 0 -2.0"),
        INT.replace("1 2 1 2 1 1", "2 1 1 2 1 1"),
    ],
)
def test_other_ways_to_write_the_same_file(write, text):
    assert read_int(write(text)) == read_int(write())


def test_the_orbits_may_lie_in_a_file_of_another_name(nucleus, write):
    expected, path = read_int(write()), write()
    space = path.with_suffix(".sp").rename(path.with_name("p.sp"))
    with pytest.raises(ValueError, match=r"NuShellX.*system\.model_space"):
        nucleus("6Li", path)
    assert nucleus("6Li", path, model_space=space).interaction == expected


def test_the_number_of_elements_may_be_left_out(write):
    counted = read_int(write(INT.replace("-7 2.0 1.0 4.0 3.0 1.0", "7 2.0 1.0")))
    assert read_int(write(INT.replace("-7 2.0 1.0 4.0 3.0 1.0", "2.0 1.0"))) == counted


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("-7 2.0", "-8 2.0", "ends before two-body element 8"),
        ("-7 2.0", "-6 2.0", "goes on after"),
        ("-7 2.0", "7 2.0", "needs a negative number"),
        ("2.0 1.0 4.0 3.0 1.0", "2.0 1.0 5.0", "energies of the 2 orbits"),
        ("4.0 3.0", "16.0 3.0", "mass number 4"),
        ("-7.0\n", "-7", "cut inside its last number"),
        ("2 2 2 2 3 0", "2 2 2 2 3 1", "no element with J = 3 and T = 1"),
        ("2 2 2 2 3 0", "2 2 2 3 3 0", "numbered from 1 to 2"),
        ("2 2 2 2 0 1", "2 2 1 1 0 1", "another value"),
        ("\nt\n", "\niso\n", "must begin with t"),
        ("\n1 2\n", "\n1 3\n", "2 orbits in all"),
        ("\n1 1 1 1\n", "\n1 0 1 1\n", "a possible n"),
    ],
)
def test_a_malformed_file_is_refused(write, old, new, cause):
    with pytest.raises(ValueError, match=cause):
        read_int(write(INT.replace(old, new), SP.replace(old, new)))
