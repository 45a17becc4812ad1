"""A class in Python has the defaults that its YAML file shows."""

import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.utils import get_class, instantiate
from omegaconf import OmegaConf

from qtorch.nn import VQC, AmplitudeEmbedding
from qtorch.runs.format1 import CONFIG_VERSION, migrated

FEATURES, IMAGES = {"input_shape": [16], "classes": 2}, {"input_shape": [1, 8, 8], "classes": 3}
GRAPHS = {"edge_features": 5, "pair_features": 3}


def composed(*overrides):
    with initialize_config_module("qtorch.conf", version_base="1.3"):
        config = compose("train", list(overrides))
    return OmegaConf.to_container(config, resolve=True)


def settings_of(value):
    """Everything plain that an object and its parts hold, but for where their circuits run."""
    if isinstance(value, torch.Tensor):
        return value.tolist()
    if isinstance(value, dict):
        return {key: settings_of(each) for key, each in value.items() if key != "backend"}
    if isinstance(value, list | tuple):
        return [settings_of(each) for each in value]
    if type(value).__name__ == "QuantumLayer":
        return settings_of(value.state_dict())
    if (hasattr(value, "__dict__") and not callable(value)) or type(value).__module__.startswith("qtorch"):
        public = {key: each for key, each in vars(value).items() if not key.startswith("_")}
        return type(value).__name__, settings_of(public | dict(getattr(value, "_modules", {})))
    if isinstance(value, torch.nn.Module):
        return repr(value), settings_of(value.state_dict())
    return value if isinstance(value, str | int | float | None) else type(value).__name__


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        *[(name, FEATURES) for name in ("vqc_angle", "qsvm", "dnn")],
        *[(name, IMAGES) for name in ("qcnn", "cnn")],
        *[(name, {"input_shape": [9, 3], "classes": 2}) for name in ("particle_vqc", "qcgnn", "deep_sets")],
        *[(name, {"input_shape": [4]}) for name in ("qae", "one_class_qsvm", "ae")],
        ("qgnn", GRAPHS),
    ],
)
def test_a_network_and_its_module_are_the_commands_by_default(name, sizes):
    config = composed(f"model={name}")
    model = config["model"]
    torch.manual_seed(0)
    configured = instantiate(model | {"network": model["network"] | sizes}, _convert_="all")
    torch.manual_seed(0)
    plain = get_class(model["_target_"])(get_class(model["network"]["_target_"])(**sizes))
    assert settings_of(plain) == settings_of(configured)
    torch.testing.assert_close(plain.state_dict(), configured.state_dict(), rtol=0, atol=0)
    assert plain.make_optimizer([torch.zeros(1)]).defaults["lr"] == config["tuned"]["lr"]


@pytest.mark.parametrize(
    "choice",
    [
        *[f"data={name}" for name in ("agassi", "annni", "digits", "jets", "mnist", "pileup_features")],
        "data=particles",
        "data=trackml",
        *[f"system={name}" for name in ("annni", "deuteron", "lih", "lmg", "shell")],
        *[f"embedding={name}" for name in ("angle", "entangling", "amplitude", "auto")],
        "readout=probability",
    ],
)
def test_a_part_is_the_commands_by_default(choice):
    group = choice.partition("=")[0]
    config = composed("model=vqe" if group == "system" else "model=vqc_angle", choice)
    part = config.get(group) or config["model"][group]
    assert settings_of(instantiate(part, _convert_="all")) == settings_of(get_class(part["_target_"])())


@pytest.mark.parametrize("name", ["cma", "cobyla", "lbfgs", "nelder_mead", "powell", "qng", "spsa"])
def test_an_optimiser_is_the_commands_by_default(name):
    optimizer = composed(f"optimizer={name}")["optimizer"]
    parameters = [torch.zeros(2, requires_grad=True)]
    configured = instantiate(optimizer, _partial_=True)(parameters)
    assert configured.defaults == get_class(optimizer["_target_"])(parameters).defaults


def test_a_circuit_that_cannot_hold_every_feature_says_so(caplog):
    assert VQC([24], 2).preprocess.output_shape == (24,)
    assert not caplog.text
    VQC([25], 2)
    assert "25 features are reduced by PCA" in caplog.text


def test_amplitudes_are_loaded_once_and_at_full_scale():
    network = VQC([7], 2, embedding=AmplitudeEmbedding())
    assert (network.reupload, network.scales.requires_grad, network.scales.unique().item()) == (
        False,
        False,
        1,
    )


def test_what_a_config_of_the_last_release_left_out_keeps_its_meaning():
    network = {"_target_": "qtorch.nn.VQC", "_partial_": True, **FEATURES}
    embedding = {"_target_": "qtorch.nn.AngleEmbedding"}
    model = {"_target_": "qtorch.models.Classifier", "network": network, "embedding": embedding}
    saved = {"model": model | {"final_rotations": True}}
    built = instantiate(migrated(saved, "config.yaml")["model"], _convert_="all")
    circuit = built.network
    assert (circuit.reupload, circuit.final_rotations, circuit.initial_spread) == (False, True, None)
    assert (circuit.scales.tolist(), built.sparsity) == ([[1.0] * 6], 0)
    assert "reupload" not in network


def test_todays_configs_need_no_migration():
    config = composed("model=vqc_amplitude")
    assert config["config_version"] == CONFIG_VERSION
    assert migrated(config, "config.yaml") == config
