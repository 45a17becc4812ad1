"""From columns with a list in each row to a padded array of particles."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtorch.data.readers.formats import reading
from qtorch.data.readers.limits import require_selection
from qtorch.data.readers.table_file import TableFile
from qtorch.data.selection.events import Events
from qtorch.nn.clouds import KINEMATICS

log = logging.getLogger(__name__)

_LARGEST_ANGLE = 20  # No η or φ is as large, and momenta in any unit often are.
_ORDER = "data.features must begin with pT, η and φ in radians. Name the right columns, or compute them"


def collections(file: TableFile) -> dict[str, list[str]]:
    """The expressions for pT, η and φ of each collection of particles that the `file` names, such as Jet."""
    is_list = set(file.jagged).__contains__

    def column(*names: str) -> str | None:
        return next((found for name in names if (found := file.find(name)) and is_list(found)), None)

    found = {}
    for name in file.jagged:
        prefix, ending = name[:-2], name[-2:].lower()
        title = prefix.rstrip("_.") or name
        eta = column(*(prefix + each for each in ("eta", "rapidity", "deta")))
        if ending == "pt" and eta and (phi := column(f"{prefix}phi", f"{prefix}dphi")):
            found[title] = [name, eta, phi]
        elif ending == "px" and (py := column(f"{prefix}py")) and (pz := column(f"{prefix}pz")):
            x, y, z = map(_quoted, (name, py, pz))
            pt = f"hypot({x}, {y})"
            found.setdefault(title, [pt, f"arcsinh({z} / {pt})", f"arctan2({y}, {x})"])
    return found


def padded_arrays(file: TableFile) -> dict[str, list[str]]:
    """The same for each array (rows, particles, features), whose first features are pT, η and φ."""
    stored = [name for name in file.jagged if name not in file.members]
    with reading(Path(file.title)):
        chunk = None if file.is_ntuple or not stored else next(file.chunks(stored), None)
    names = [] if chunk is None else [name for name, values in chunk.jagged.items() if values.ndim == 3]
    return {name: [f"{_quoted(name)}[:, {place}]" for place in range(KINEMATICS)] for name in names}


def particle_array(events: Events, features: Sequence[str], most: int) -> np.ndarray:
    """The `features` as (rows, particles, features) in float32, hardest first, and padded with zeros.

    A row keeps its `most` hardest particles. A missing value of a feature after pT, η and φ is NaN.
    """
    if not len(events):
        return np.zeros((0, 1, len(features)), np.float32)
    rows, values = _particles(events, features)
    is_particle = _is_particle(values[:, 0], rows, events, features[0])
    rows, values = rows[is_particle], values[is_particle]
    for name, angles in zip(features[1:KINEMATICS], values.T[1:], strict=False):
        mask = f"Select particles with a mask, as in {features[0]}[CONDITION], or rows with data.cut."
        _refuse(np.isnan(angles), rows, events, f"{name!r} is missing or infinite", mask)
        _refuse(
            abs(angles) > _LARGEST_ANGLE, rows, events, f"{name!r} is too large for an angle", f"{_ORDER}."
        )
    _sort(rows, values)

    counts = np.bincount(rows, minlength=len(events))
    if long := int((counts > most).sum()):
        log.warning("%d rows keep only their %d hardest particles; see data.max_particles.", long, most)
    if empty := int((counts == 0).sum()):
        log.warning("%d of the %d rows of %s have no particle.", empty, len(events), events.title)
    width = int(np.clip(counts.max(initial=0), 1, most))
    require_selection(len(events), 4 * len(events) * width * len(features))
    places = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    cloud, is_kept = np.zeros((len(events), width, len(features)), np.float32), places < width
    cloud[rows[is_kept], places[is_kept]] = values[is_kept]
    return cloud


def _particles(events: Events, features: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The row (N,) and the features (N, features) of every entry. One value for a row goes to all of its."""
    import awkward as ak  # It takes a while to load.

    lists = {name: events.jagged[name] for name in features if name in events.jagged}
    if flat := [name for name in features[:KINEMATICS] if name not in lists]:
        raise ValueError(
            f"{flat[0]!r} has one value in each row of {events.title}, and not one for each particle. "
            "A flat table takes data=table."
        )
    if nested := [name for name, values in lists.items() if values.ndim > 2]:
        raise ValueError(f"{nested[0]!r} has a list for each particle. Choose one value: {nested[0]}[:, 0].")
    counts = ak.to_numpy(ak.num(lists[features[0]]))
    rows = np.repeat(np.arange(len(events)), counts)
    values = np.empty((len(rows), len(features)), np.float32)
    for place, name in enumerate(features):
        if name in lists:
            fault = f"{name!r} and {features[0]!r} differ in length"
            is_unlike = ak.to_numpy(ak.num(lists[name])) != counts
            _refuse(is_unlike, np.arange(len(events)), events, fault, "Give each feature the same mask.")
        with np.errstate(over="ignore"):
            values[:, place] = (
                ak.to_numpy(ak.ravel(lists[name])) if name in lists else events.measured(name)[rows]
            )
    values[np.isinf(values)] = np.nan
    return rows, values


def _is_particle(pt: np.ndarray, rows: np.ndarray, events: Events, name: str) -> np.ndarray:
    """Padding has a pT that is zero, missing, or one negative number such as −999."""
    if len(negative := pt[pt < 0]) and negative.min() != negative.max():
        _refuse(pt < 0, rows, events, f"{name!r} is negative", f"{_ORDER}, as in hypot(px, py).")
    return pt > 0


def _sort(rows: np.ndarray, values: np.ndarray) -> None:
    """Order each row's `values` in place, by falling pT and then by the other features."""
    is_unsorted = (rows[1:] == rows[:-1]) & (values[1:, 0] >= values[:-1, 0])
    places = np.flatnonzero(np.isin(rows, rows[1:][is_unsorted], kind="table"))
    values[places] = values[places[np.lexsort((*-values[places].T[::-1], rows[places]))]]


def _refuse(is_bad: np.ndarray, rows: np.ndarray, events: Events, fault: str, remedy: str) -> None:
    if is_bad.any():
        raise ValueError(f"{fault}, first in {events.place(int(rows[is_bad.argmax()]))}. {remedy}")


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else f"`{name}`"
