"""From a composed config to a finished run folder."""

import json
import logging
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from hydra.utils import instantiate
from lightning import seed_everything
from omegaconf import DictConfig, OmegaConf

from qtorch.cli import run_folder
from qtorch.cli.checkpoint import save_checkpoint
from qtorch.cli.fit import Fit, fit
from qtorch.cli.predict import score_edges, write_predictions
from qtorch.data import TrackMLData
from qtorch.data.hit_graph import merge
from qtorch.metrics import BinaryScores
from qtorch.models import EdgeClassifier
from qtorch.physics.segments import straight_z0
from qtorch.report.page import render_page
from qtorch.report.tracking import tracking_sections

log = logging.getLogger(__name__)


def train(config: DictConfig, folder: Path) -> dict[str, float]:
    """Train and test the model that `config` describes, write the run to `folder`, and return its metrics."""
    with run_folder.claim(folder):
        settings = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        if not isinstance(settings["seed"], int):
            raise ValueError(f"seed must be a whole number, not {settings['seed']!r}.")
        seed_everything(settings["seed"], verbose=False)

        data = instantiate(settings["data"], _convert_="all")
        data.setup()
        log.info("\n".join(data.describe()))
        settings["model"]["network"].update(data.input_sizes)
        run_folder.write_text(folder / run_folder.CONFIG, OmegaConf.to_yaml(settings))

        optimizer = partial(instantiate, settings["optimizer"], _convert_="all")
        model = instantiate(settings["model"], optimizer=optimizer, _convert_="all")
        training = fit(model, data, settings["trainer"])
        save_checkpoint(folder / run_folder.CHECKPOINT, model, settings)
        return _test_and_report(model, data, training, folder)


def _test_and_report(
    model: EdgeClassifier, data: TrackMLData, training: Fit, folder: Path
) -> dict[str, float]:
    graphs = data.test_graphs
    scores = score_edges(model, data, graphs)
    write_predictions(folder / run_folder.PREDICTIONS, graphs, scores)

    test = merge(graphs)
    result = BinaryScores(torch.cat(scores), torch.tensor(test.labels))
    # Any falling function of |z0| gives the same ranking; this one stays between 0 and 1.
    baseline = BinaryScores(torch.tensor(1 / (1 + abs(straight_z0(test.hits, test.edges)))), result.labels)
    metrics = {
        **{f"test/{name}": value for name, value in result.summary().items()},
        "baseline/z0_auc": baseline.auc(),
        **training.validation,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
    }
    run_folder.write_text(folder / run_folder.METRICS, json.dumps(metrics, indent=2, allow_nan=False) + "\n")
    log.info(
        "Test accuracy %.5f, AUC %.6f. Ranking by |z0| alone gives AUC %.3f.",
        *(metrics[name] for name in ("test/accuracy", "test/auc", "baseline/z0_auc")),
    )

    page = render_page(
        title="Track segment classification",
        notes=[*data.describe(), f"Training took {training.seconds:.1f} s"],
        metrics=metrics,
        sections=tracking_sections(model, training.epochs, result, baseline, graphs),
        config=(folder / run_folder.CONFIG).read_text(encoding="utf-8"),
    )
    run_folder.write_text(folder / run_folder.REPORT, page)
    log.info("Report: %s", folder / run_folder.REPORT)
    return metrics
