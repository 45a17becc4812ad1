"""The data module for fits of parton distributions (arXiv 2011.13934)."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qtorch.data.classification import Source
from qtorch.data.examples import Examples
from qtorch.data.selection.events import Events
from qtorch.data.selection.samples import Sample
from qtorch.data.table import TableData

FLAVOURS = ("sbar", "ubar", "dbar", "gluon", "d", "u", "s", "c")
_COLUMNS = ["x", *(name for flavour in FLAVOURS for name in (flavour, f"{flavour}_err"))]


class PartonData(TableData):
    """x·f(x) of eight flavours with their errors, against `x`. Without a path, generated curves.

    A `.dat` file is read as Qibo's `8flavours.dat`: x, then the value and the error of each of `FLAVOURS`.
    Any other table names these columns, as `gluon` and `gluon_err`. The settings are those of `TableData`,
    but all rows are fitted unless `holdout` is true.
    """

    def __init__(self, target: Any = None, target_error: Any = None, **settings: Any) -> None:
        names = FLAVOURS if target is None else [target] if isinstance(target, str) else target
        errors = [f"{name}_err" for name in names] if target_error is None else target_error
        defaults: dict[str, Any] = {"features": ["x"], "holdout": False}
        super().__init__(target=names, target_error=errors, **defaults | settings)

    def sources(self) -> tuple[Source, Source | None]:
        if self.path is None and not self.samples:
            return Source(self.open(_generated()), "from GENERATED curves", True), None
        return super().sources()

    def read(self, path: Path) -> Examples:
        if not isinstance(path, Path) or path.suffix != ".dat":
            return super().read(path)
        path = (self.directory or Path()) / path
        try:  # By position, since the header of Qibo's file omits a name.
            table = pd.DataFrame(np.loadtxt(path, ndmin=2, encoding="utf-8-sig"), columns=_COLUMNS)
        except ValueError as error:
            raise ValueError(
                f"{path} must have {len(_COLUMNS)} columns of numbers: {', '.join(_COLUMNS)}. {error}"
            ) from error
        return self.examples(self._events([Sample(name="Data", files=table)]))

    def examples(self, table: Events) -> Examples:
        x = table.measured(self.feature_names[0])
        table.refuse(self.feature_names[0], ~((x > 0) & (x <= 1)), "outside (0, 1]")
        examples = super().examples(table)
        return replace(examples, identifiers=examples.identifiers.assign(**{self.feature_names[0]: x}))


def _generated() -> pd.DataFrame:
    """Sums of A·xᵃ·(1 − x)ᵇ for the sea and the valence quarks, with errors that grow at small x."""
    x = np.concatenate([np.geomspace(1e-4, 0.1, 50, endpoint=False), np.linspace(0.1, 0.9, 49)])
    sea, valence = 0.15 * x**-0.13 * (1 - x) ** 7, x**0.7 * (1 - x) ** 3
    curves = [0.7 * sea, sea, 1.1 * sea, 2.5 * x**0.02 * (1 - x) ** 5]
    curves += [1.1 * sea + 2 * valence * (1 - x), sea + 3.5 * valence, 0.7 * sea, 0.03 * valence]
    columns = [each for curve in curves for each in (curve, 0.005 + 0.02 * curve * (1 - np.log10(x)))]
    return pd.DataFrame(np.column_stack([x, *columns]), columns=_COLUMNS)
