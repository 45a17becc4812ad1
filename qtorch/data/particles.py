"""The data module for clouds of particles, such as the constituents of jets."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qtorch.arguments import Count, checked
from qtorch.checks import suggestion
from qtorch.data.classification import Source
from qtorch.data.examples import Examples
from qtorch.data.readers.table import column_key
from qtorch.data.readers.table_file import TableFile
from qtorch.data.selection.events import Events
from qtorch.data.selection.particles import collections, padded_arrays, particle_array
from qtorch.data.selection.samples import Sample
from qtorch.data.selection.selection import can_compute
from qtorch.data.table import TableData
from qtorch.data.toys import toy_jets
from qtorch.nn.clouds import KINEMATICS

log = logging.getLogger(__name__)

_ARRAY_LABEL = "y"
_MOST_LISTED = 12


class ParticleData(TableData):
    """A cloud of particles for each selected row, from jagged columns, padded arrays or numbered columns.

    Inputs are (rows, particles, features), hardest first and padded with zeros. Without files, the data is
    generated toy jets.

    Args:
        features: Columns or expressions with a value for each particle: pT, η, φ and then any others. A
            single name stands for a collection, such as `Jet` for `Jet_pt`, `Jet_eta` and `Jet_phi`, or for
            an array (rows, particles, features) that begins with these three. By default, the file's only
            collection or array. An array's labels are by default those in `y`.
        max_particles: A row keeps at most so many of its hardest particles.
        settings: Those of `TableData`.
    """

    task = "qtorch.tasks.clouds.CloudTask"

    @checked
    def __init__(
        self, features: Sequence[str] | str | None = None, max_particles: Count = 256, **settings: Any
    ) -> None:
        super().__init__(features=[features] if isinstance(features, str) else features, **settings)
        if self.features is not None and 1 < len(self.features) < KINEMATICS:
            raise ValueError("data.features must list each particle's pT, η and φ, and then any others.")
        self.max_particles, self.format = max_particles, self.format._replace(numbered_lists=True)
        self.is_array = False
        """Whether the features are those of a padded array, which does not name them"""
        if self.path is None and not self.samples and self.label is None:
            self.label = _ARRAY_LABEL

    def setup(self, stage: str | None = None) -> None:
        if not self.origins and (self.path is not None or self.samples):
            self._find_particles(self.samples[0] if self.samples else Sample(name="Data", files=self.path))
        super().setup(stage)

    def sources(self) -> tuple[Source, Source | None]:
        if self.path is not None or self.samples:
            return super().sources()
        jets = toy_jets()
        self._find_particles(Sample(name="Data", files=jets))
        return Source(self.open(jets), "of GENERATED toy jets", True), None

    def read(self, path: Path) -> Examples:
        """An array can stand in for named columns of pT, η and φ, and they for an array."""
        reader = self
        if self.input_shape[1:] == [KINEMATICS]:
            with self.selection.first_file(Sample(name="Data", files=path), self.feature_names) as file:
                if not all(can_compute(text, file) for text in self.feature_names):
                    offered = padded_arrays(file) | (collections(file) if self.is_array else {})
                    if len(offered) == 1:
                        reader = copy(self)
                        (reader.features,) = offered.values()
                        log.info("Taking %s for pT, η and φ.", ", ".join(reader.features))
                    elif offered and self.is_array:
                        raise ValueError(
                            "The model was trained on an array, which does not name its particles, and "
                            f"{file.title} has several kinds: {', '.join(list(offered)[:_MOST_LISTED])}. "
                            "Give it a file that holds only one."
                        )
        return TableData.read(reader, path)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"label": self.label, "is_array": self.is_array}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.label, self.is_array = state_dict["label"], state_dict["is_array"]

    def _find_particles(self, sample: Sample) -> None:
        """Complete the `features` and the `label` from what the sample's first file holds."""
        named = self.feature_names
        with self.selection.first_file(sample, [*named, *filter(None, [self.label])]) as file:
            arrays = padded_arrays(file)
            if len(named) < KINEMATICS:
                self.features = _chosen(collections(file) | arrays, named[0] if named else None, file)
            self.is_array = any(text.startswith(f"{name}[") for name in arrays for text in self.feature_names)
            if self.is_array and self.label is None and not self.samples and _ARRAY_LABEL in file.flat:
                self.label = _ARRAY_LABEL

    def _decide_features(self, table: Events, labels: np.ndarray | None) -> None:
        """They are known before the files are read."""

    def _inputs(self, table: Events) -> np.ndarray:
        return particle_array(table, self.feature_names, self.max_particles)

    def _feature_rows(self, inputs: np.ndarray) -> np.ndarray:
        if not (is_particle := inputs[..., 0] > 0).any():
            raise ValueError(f"No training row has a particle whose {self.feature_names[0]} is above zero.")
        return inputs[is_particle]

    def _wants(self, file: TableFile, name: str) -> bool:
        """The places of a list, such as pt[7] or pt_7, are no identifiers."""
        is_place = name.endswith("]") or any(name in columns for columns in file.members.values())
        return not is_place and super()._wants(file, name)

    def _checked_shape(self, examples: Examples, path: object) -> Examples:
        """Any number of particles will do, but a network of a fixed size needs that of training."""
        self.input_shape = self.input_shape or list(examples.inputs.shape[1:])
        return _padded(examples, self.input_shape[0])

    def _split(self, pool: Examples, test: Examples | None) -> None:
        if test is not None:
            self.input_shape[0] = max(pool.inputs.shape[1], test.inputs.shape[1])
            pool, test = _padded(pool, self.input_shape[0]), _padded(test, self.input_shape[0])
        super()._split(pool, test)
        assert self.placeholders is not None
        self.placeholders[0] = 0  # An exported model must take a missing pT for padding too.

    def _measured(self, examples: Examples, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The sizes of η and φ say nothing, since they may be taken from the jet's axis or not."""
        angles = self.feature_names[1:KINEMATICS]
        return {name: each for name, each in super()._measured(examples, rows).items() if name not in angles}


def _chosen(offered: dict[str, list[str]], name: str | None, file: TableFile) -> list[str]:
    found = [each for title, each in offered.items() if name is None or column_key(title) == column_key(name)]
    if len(found) == 1:
        return found[0]
    if not file.jagged:
        raise ValueError(
            f"{file.title} has no column with a list in each row, and no numbered ones such as pt_0. "
            "A flat table takes data=table."
        )
    listed = ", ".join(list(offered or file.jagged)[:_MOST_LISTED])
    choice = (
        f"Choose among {listed}, as in data.features={next(iter(offered))}, or list" if offered else "List"
    )
    opening = (
        f"{file.title} has no collection {name!r} with pT, η and φ.{suggestion(name, list(offered))}"
        if name is not None and not found
        else f"Which are the particles in {file.title}?"
    )
    raise ValueError(
        f"{opening} {choice} the columns, as in data.features=[PT,ETA,PHI]."
        + ("" if offered else f" These have a list in each row: {listed}.")
    )


def _padded(examples: Examples, particles: int) -> Examples:
    if (lacking := particles - examples.inputs.shape[1]) <= 0:
        return examples
    return replace(examples, inputs=np.pad(examples.inputs, ((0, 0), (0, lacking), (0, 0))))
