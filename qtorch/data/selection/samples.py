"""The samples of an analysis: the files of each process, its class and its normalisation."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from qtorch.arguments import Positive
from qtorch.checks import suggestion
from qtorch.data.readers.formats import Origin

Files: TypeAlias = str | Path | pd.DataFrame | Mapping[str, Any] | Sequence[Any]
"""A file, a glob or `FILE:TREE`; a DataFrame or arrays by name; or a list of these"""

_PB_TIMES_INVERSE_FB = 1000


class Sample(BaseModel):
    """One process.

    Args:
        files, tree: Where its rows are. Two samples may share a file only if each has a `cut`.
        label: Its class, written `class` in a config. By default its name.
        cut: Applies on top of the common cut.
        weight: Multiplies the common weight.
        cross_section: In pb. The weights of all rows, before any cut, then add up to σ × luminosity.
        sum_of_weights: That of all generated events, for files that have been skimmed.
        expected: Written `yield` in a config. The weights of the rows that pass the cuts add up to this.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True, coerce_numbers_to_str=True)

    name: str
    files: Any
    label: int | str | None = Field(default=None, alias="class")
    tree: str | None = None
    cut: str | None = None
    weight: str | None = None
    cross_section: Positive | None = None
    sum_of_weights: Positive | None = None
    expected: Positive | None = Field(default=None, alias="yield")

    def scale(self, all_weights: float, selected_weights: float, luminosity: float | None) -> float:
        """The factor on its weights, given their sums before and after the cuts. Luminosity is in fb⁻¹."""
        if self.cross_section is not None:
            assert luminosity is not None
            target = self.cross_section * luminosity * _PB_TIMES_INVERSE_FB
            total = self.sum_of_weights or all_weights
        elif self.expected is not None:
            target, total = self.expected, selected_weights
        else:
            return 1.0
        if not total > 0:
            raise ValueError(f"The weights of {self.name} add up to {total:g}, so they cannot be normalised.")
        return target / total

    @property
    def is_weighted(self) -> bool:
        """Whether it has a weight or a normalisation of its own."""
        return any(each is not None for each in (self.weight, self.cross_section, self.expected))


class Part(NamedTuple):
    """One file of a sample, with the tree that was named beside it."""

    origin: Origin
    tree: str | None = None


def configured_samples(
    signal: Files | None, background: Files | None, samples: Mapping[str, Any] | None
) -> list[Sample]:
    """The samples that `data.signal` (class 1), `data.background` (class 0) and `data.samples` describe."""
    if samples is not None and (signal is not None or background is not None):
        raise ValueError("Give either data.samples, or data.signal and data.background.")
    if samples is None:
        pair = {"background": background, "signal": signal}
        samples = {
            name: {"files": files, "class": label}
            for label, (name, files) in enumerate(pair.items())
            if files is not None
        }
    if not isinstance(samples, Mapping):
        raise ValueError("data.samples must name each sample, as in {ttH: {files: ttH.root, class: signal}}.")
    return [_sample(str(name), settings) for name, settings in samples.items()]


def find_parts(files: Files, directory: Path | None = None) -> list[Part]:
    """Each file that `files` names, once. The matches of a glob are in name order."""
    if isinstance(files, pd.DataFrame | Mapping):
        return [Part(files)]
    if isinstance(files, Sequence) and not isinstance(files, str):
        parts = [part for each in files for part in find_parts(each, directory)]
        return list({identity(part): part for part in parts}.values())
    # A name such as 2021 arrives from the command line as a number.
    path = (directory or Path()) / Path(str(files)).expanduser()
    name, colon, tree = str(path).rpartition(":")
    for pattern, named_tree in [(str(path), None), *([(name, tree)] if colon else [])]:
        # A file's own name may hold brackets, which a glob would take for a set of letters.
        matches = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        if matches:
            return [Part(Path(match), named_tree) for match in matches]
    raise FileNotFoundError(f"The data path {path} does not exist.")


def identity(part: Part) -> object:
    """Equal for two names of the same table."""
    return (part.origin.resolve(), part.tree) if isinstance(part.origin, Path) else id(part.origin)


def _sample(name: str, settings: Any) -> Sample:
    fields = dict(settings) if isinstance(settings, Mapping) else {"files": settings}
    try:
        sample = Sample.model_validate(fields | {"name": name})
    except ValidationError as error:
        known = [field.alias or key for key, field in Sample.model_fields.items() if key != "name"]
        fault = max(error.errors(), key=lambda each: each["type"] == "extra_forbidden")
        key = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            raise ValueError(
                f"data.samples.{name} has no setting {key!r}.{suggestion(key, known)} "
                f"It takes {', '.join(known)}."
            ) from None
        raise ValueError(f"data.samples.{name}.{key}: {fault['msg']}.") from None
    if sample.cross_section is not None and sample.expected is not None:
        raise ValueError(f"Give data.samples.{name} either a cross_section or a yield.")
    if sample.sum_of_weights is not None and sample.cross_section is None:
        raise ValueError(f"data.samples.{name}.sum_of_weights goes with a cross_section.")
    return sample
