import numpy as np
import pytest

from qtorch.data.familiar import measure_sizes, unit_warnings


@pytest.mark.parametrize("feature", [np.log, np.log10, np.log1p, np.sqrt, np.abs])
@pytest.mark.parametrize(("trained_unit", "other_unit"), [(1, 1000), (1000, 1)])
def test_another_unit_shows_in_a_function_of_the_momentum(feature, trained_unit, other_unit):
    rng = np.random.default_rng(0)

    def values(slope, unit):
        return feature((20 + rng.exponential(slope, 500)) * unit)

    known = {"x": measure_sizes([values(30, trained_unit), values(60, trained_unit)])}
    assert unit_warnings(known, {"x": values(60, other_unit)})
    assert not unit_warnings(known, {"x": values(150, trained_unit)})  # A harder process.
