import re
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import qtorch.conf
from qtorch.runs.trust import require_trusted

CONF = Path(qtorch.conf.__file__).parent
DEVICE = {"_target_": "qtorch.backends.PennyLaneBackend", "name": "default.qubit"}


@pytest.fixture(scope="module")
def saved(configure):
    return OmegaConf.to_container(configure("model=vqc_angle"), resolve=True)


def changed(config, key, value):
    copy = OmegaConf.create(config)
    OmegaConf.update(copy, key, value, merge=False)
    return OmegaConf.to_container(copy)


@pytest.mark.parametrize("group", ["optimizer", "trainer", "logger", "data", "system", "model", "backend"])
def test_every_shipped_file_is_trusted_but_for_paid_backends(group):
    for file in (CONF / group).rglob("*.yaml"):
        text = re.sub(r"\$\{oc\.select:[\w.]+,([\w.]+)\}", r"\1", file.read_text("utf-8"))
        text = re.sub(r"\$\{.*?\}", "native", text)
        config = OmegaConf.to_container(OmegaConf.create(text))
        config.pop("defaults", None)
        config = config if "@package _global_" in text else {group: config}
        if group == "backend" and file.stem in ("ibm", "pennylane"):
            with pytest.raises(ValueError, match="may cost money"):
                require_trusted(config, file)
        else:
            require_trusted(config, file)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("optimizer._target_", "torch.optim.AdamW"),
        ("trainer.precision", 64),
        ("logger", {}),
        ("data.download", True),
        ("backend", DEVICE | {"name": "default.mixed", "options": {"readout_prob": 0.1}}),
    ],
)
def test_ordinary_changes_are_trusted(saved, key, value):
    require_trusted(changed(saved, key, value), "run")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("optimizer._target_", "os.mkdir", "os.mkdir"),
        ("optimizer._target_", "torch.optim.optimizer.warnings.warn", "not part of qtorch"),
        ("trainer.callbacks", [{"_target_": "lightning.pytorch.callbacks.ModelCheckpoint"}], "Checkpoint"),
        ("tuned.lr", "${oc.env:HOME}", "interpolation"),
        ("hydra", {"searchpath": ["pkg://theirs"]}, "'hydra' section"),
        ("model.scaling", {"_target_": "lightning.pytorch.loggers.CSVLogger"}, "CSVLogger"),
        ("model.scaling", {"_target_": "qtorch.optim.metric_tensor"}, "metric_tensor"),
        ("model.network._args_", ["a.device"], "cost money"),
        ("data.backend", "a.device", "cost money"),
        ("model.network", DEVICE | {"_partial_": True}, "cost money"),
        ("backend", DEVICE | {"options": {"max_workers": 9999}}, "Choose one yourself"),
        ("backend.noise", {"_target_": "qtorch.backends.calibrated_noise", "name": "ibm_x"}, "cost money"),
        ("trainer.default_root_dir", "elsewhere", "trainer.default_root_dir"),
        ("trainer.num_nodes", 2, "trainer.num_nodes"),
        ("trainer.devices", 9999, "trainer.devices"),
        ("trainer.devices", "9999", "trainer.devices"),
        ("logger.name", "../other", "logger.name"),
        ("logger.version", "/other", "logger.version"),
        ("logger", {"_target_": "lightning.pytorch.loggers.WandbLogger", "entity": "x"}, "logger.entity"),
        ("data", {"download": True, "url": "their-mirror"}, "data.url"),
        ("data", {"download": True, "path": "no/such/folder"}, "new folder"),
    ],
)
def test_a_request_that_needs_trust_is_named(saved, key, value, cause):
    with pytest.raises(ValueError, match=cause):
        require_trusted(changed(saved, key, value), "run")


def test_a_config_that_repeats_itself_is_refused():
    wide, endless = [0], []
    for _ in range(20):
        wide = [wide] * 10
    endless.append(endless)
    for value in (wide, endless):
        with pytest.raises(ValueError, match="exceeds the limit"):
            require_trusted({"model": value}, "run")
