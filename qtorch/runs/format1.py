"""Reading a config that qtorch 0.2.0 saved. What it leaves out means the defaults of that release."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from qtorch.runs.config import walk

CONFIG_VERSION = 2
"""The `config_version` of today's configs. Those of 0.2.0 have none."""
BEGUN_WITH = "begun_with"
"""The key that names the earlier release which began a run, and whose rules its data still follows."""

_ONE_PER_WIRE = {"features_per_wire": 1}
_PLAIN_CIRCUIT = {
    "embedding": {"_target_": "qtorch.nn.AngleEmbedding", **_ONE_PER_WIRE},
    "readout": {"_target_": "qtorch.nn.ExpectationReadout"},
    "reupload": False,
    "input_scale": 1.0,
    "train_scales": False,
    "initial_spread": None,
    "final_rotations": False,
}
_PLAIN_QCNN = _PLAIN_CIRCUIT | {"wires": 8, "convolutions": 1}
_FORMER_DEFAULTS: dict[str, dict[str, Any]] = {
    "AngleEmbedding": _ONE_PER_WIRE,
    "EntanglingEmbedding": _ONE_PER_WIRE,
    "AmplitudeEmbedding": {"offset": None},
    "VQC": _PLAIN_CIRCUIT,
    "QCNN": _PLAIN_QCNN,
    "QCNNEnsemble": _PLAIN_QCNN,
    "QSVM": {"embedding": {"_target_": "qtorch.nn.EntanglingEmbedding", **_ONE_PER_WIRE}},
    "Classifier": {"sparsity": 0.0},
    "LikelihoodClassifier": {"sparsity": 0.0},
    "VQE": {"complete": False},
    "AgassiData": {"validation_fraction": 0.15, "test_fraction": 0.2, "batch_size": 128},
}


def migrated(config: dict[str, Any], source: Path | str) -> dict[str, Any]:
    """A saved `config` that builds today what it built when it was saved. `source` is named in errors."""
    if "config_version" in config:
        if (version := config["config_version"]) != CONFIG_VERSION:
            raise ValueError(f"{source} has config_version {version}, which a newer qtorch wrote.")
        return config
    list(walk(config, source))  # It limits the size before anything is copied.
    config = deepcopy(config)
    nodes = {place: node for place, node in walk(config, source) if isinstance(node, dict)}
    for place, node in nodes.items():
        package, _, name = str(node.get("_target_")).rpartition(".")
        if package.startswith("qtorch."):
            # A network that is built partially also gets the settings that stand beside it.
            beside = nodes.get(place[:-1], {}) if node.get("_partial_") else {}
            for key, value in _FORMER_DEFAULTS.get(name, {}).items():
                if key not in beside:
                    node.setdefault(key, deepcopy(value))
    return config | {"config_version": CONFIG_VERSION, BEGUN_WITH: "0.2.0"}
