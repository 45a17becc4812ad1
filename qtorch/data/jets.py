"""The data module for LHCb's b-jet charge study (arXiv 2202.13943)."""

import re
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from qtorch.arguments import checked
from qtorch.data.classification import SAMPLES, Source
from qtorch.data.downloads import fetch
from qtorch.data.examples import Examples
from qtorch.data.labels import Label
from qtorch.data.selection.events import Events
from qtorch.data.table import TableData

URL = "https://raw.githubusercontent.com/dnicotra/pyhep2021-qml4jet/1284f7a474d753c12a973f6eeb8a1c39669f7fd4/data"
FILES = {
    "trainData.csv": "git:e3e42630c40603f84617d85c02b59180edc0f656",
    "testData.csv": "git:d0f91437bde4e7ec5c4a73395a6ccc0dfec7c265",
}

_PARTICLES = {"complete": ("mu", "k", "pi", "e", "p"), "muon": ("mu",)}
_HAS_MUON = "mu_Q != 0"
_ANTI_B = re.compile(r"(?i)-5|anti[-_ ]?b|b[-_ ]?bar|b[\u0304\u0305~]")
_SPECTATORS = {
    "pt": "Jet_PT",
    "eta": "Jet_ETA",
    "charge": "Jet_QTOT",
    "muon_charge": "Jet_muon_q",
    "muon_pt": "Jet_muon_PT",
}


class JetData(TableData):
    """Jets of b (label 0) and anti-b (1) quarks, with momenta in MeV.

    The "complete" `feature_set` has the charge, relative pT and distance from the axis of a muon, kaon,
    pion, electron and proton, and the jet charge. The "muon" set has the muon's three and the jet charge,
    and keeps only jets with a muon. `download` fetches the official files from `url`.
    Other settings are those of `TableData`.
    """

    optional_columns = tuple(_SPECTATORS.values())
    task = "qtorch.tasks.tagging.TaggingTask"

    @checked
    def __init__(
        self,
        feature_set: Literal["complete", "muon"] = "complete",
        download: bool = False,
        url: str | None = None,
        **settings: Any,
    ) -> None:
        features = [f"{name}_{part}" for name in _PARTICLES[feature_set] for part in ("Q", "pTrel", "dist")]
        if settings.get("features") is None:
            settings["features"] = [*features, "Jet_QTOT"]
        super().__init__(**{"label": "Jet_LABEL", **settings})
        if feature_set == "muon":
            self.cut = _HAS_MUON if self.cut is None else f"({_HAS_MUON}) and ({self.cut})"
        self.feature_set, self.download, self.url = feature_set, download, url or URL

    def sources(self) -> tuple[Source, Source | None]:
        if self.download:
            training, test = fetch(self.url, FILES, self.path)
            return self.source(training), self.source(test)
        return self.source(SAMPLES / "jets.csv.gz" if self.path is None else self.path), None

    def examples(self, table: Events) -> Examples:
        jets = super().examples(table)
        spectators = {name: table.numbers(column) for name, column in _SPECTATORS.items() if column in table}
        if self.chosen_classes is None and not self.classes and jets.labels is not None:
            self.chosen_classes = _b_first(pd.unique(jets.labels).tolist())
        return replace(jets, spectators=spectators | jets.spectators)


def _b_first(labels: list[Label]) -> list[Label] | None:
    """The classes, if sorting would put anti-b first: the taggers take the second class for anti-b."""
    is_anti = [bool(_ANTI_B.fullmatch(str(label))) for label in sorted(labels)]
    return sorted(labels, reverse=True) if is_anti == [True, False] else None
