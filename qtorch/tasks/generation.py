"""The task of generating events like those of a table."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import nn

from qtorch.data import TableData
from qtorch.metrics.bootstrap import resampled_means, standard_error
from qtorch.metrics.generation import Sample, correlation_gap, kl_divergences, shares_below
from qtorch.models import GAN
from qtorch.models.network import is_cheap
from qtorch.models.table_baselines import judging_trees, mixture_events
from qtorch.report.circuit import circuit_sections
from qtorch.report.generation import generation_sections
from qtorch.report.page import Section
from qtorch.report.plots import learning_curves
from qtorch.tasks.examples import ExamplesTask, new_examples, results_table
from qtorch.tasks.scoring import column_of_numbers, shown
from qtorch.tasks.task import PREDICTIONS, Outcome
from qtorch.training.fit import Fit

log = logging.getLogger(__name__)

MAX_VALUES = 2**28
"""The most numbers that one call of `sample` generates"""

_JUDGING_ROWS = 20_000
_COMPARED_EVENTS = 20_000
_STEPS_PER_VALIDATION = 100
_SHARE = "score_rank"


class GenerationTask(ExamplesTask):
    """Trains a `GAN` on a table, and compares its events with unseen real ones, beside a Gaussian mixture.

    Boosted trees learn to tell up to 20,000 training events from as many generated ones. Their AUC, on the
    test events against further generated ones, is 0.5 for a perfect generator. In predictions.csv,
    `score_rank` is the share of generated events that they find less real than that row.
    """

    title = "Generation"
    model_type = GAN
    data_type = TableData
    purpose = "generation"
    pairing = "A generator takes data=table."
    headline: ClassVar[Mapping[str, str]] = {
        "test/auc": "AUC against real events",
        "test/kl": "KL divergence",
        "test/correlation_gap": "Largest error of a correlation",
    }
    objective = "val/auc"

    def counted_part(self, model: GAN) -> nn.Module:
        return model.network

    def trainer_defaults(self, model: GAN, chosen: Mapping[str, Any], steps: int) -> dict[str, Any]:
        return super().trainer_defaults(model, chosen, steps) | {"val_check_interval": _STEPS_PER_VALIDATION}

    def test(self, model: GAN, data: TableData, fit: Fit) -> Outcome:
        events, _, weights = data.training_sample(_JUDGING_ROWS)
        known, tested = (
            Sample.of(events, weights.double().numpy()),
            Sample.of(data.test.inputs, data.test.weights),
        )
        compared = max(len(data.test), _COMPARED_EVENTS if is_cheap(model) else 0)
        samples = {
            "test/": model.to(fit.device).sample(len(events) + compared).numpy(),
            "baseline/mixture_": mixture_events(data, len(events) + compared),
        }
        model.cpu()
        metrics: dict[str, float] = {}
        shares, generated = {}, {}
        for start, sample in samples.items():
            judge, generated[start] = (
                judging_trees(known, sample[: len(events)]),
                Sample.of(sample[len(events) :]),
            )
            others = judge(generated[start].events)
            shares[start] = shares_below(judge(tested.events), others)
            found = _distances(tested, generated[start], shares[start])
            metrics |= {start + name: value for name, value in found.items()}
            if start == "test/":
                held_out = shares_below(judge(np.asarray(data.validation.inputs, float)), others)
                metrics["val/auc"] = float(np.average(held_out, weights=data.validation.weights))
        divergences = kl_divergences(tested, generated["test/"])
        metrics |= {f"test/kl/{name}": kl for name, kl in zip(data.feature_names, divergences, strict=True)}
        metrics["baseline/training_kl"] = kl_divergences(tested, known).mean()
        metrics["baseline/training_correlation_gap"] = correlation_gap(tested, known)
        outputs = {"score": _realness(model, data.test.inputs), _SHARE: shares["test/"]}

        def sections() -> list[Section]:
            caption = (
                "The discriminator's loss is 2 ln 2 = 1.386 when it cannot tell the events apart. On the "
                "right, the energy distance between generated and validation events."
            )
            named = dict(zip(("Model", "Gaussian mixture"), generated.values(), strict=True))
            return [
                Section("Learning curves", caption, learning_curves(fit.epochs)),
                *generation_sections(tested, named, data.feature_names),
                *circuit_sections(model),
            ]

        return Outcome(metrics, {PREDICTIONS: results_table(data.test, outputs)}, sections)

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        origin = " (trained or tested on GENERATED data)" if generated else ""
        return [
            f"AUC between the model's events and the test events {shown(metrics, 'test/auc')}, "
            f"where 0.5 means that boosted trees cannot tell them apart{origin}",
            f"  The same for a Gaussian mixture: {shown(metrics, 'baseline/mixture_auc')}",
            f"Mean KL divergence of the columns {metrics['test/kl']:.3g}, "
            f"where the training events have {metrics['baseline/training_kl']:.3g}",
        ]

    def sample(self, model: GAN, data: TableData, events: int) -> pd.DataFrame:
        if events > (most := MAX_VALUES // model.columns):
            raise ValueError(
                f"One call generates up to {most:,} of these events. Use several, each with its seed."
            )
        table = pd.DataFrame(model.sample(events).numpy(), columns=data.feature_names)
        is_count = model.scores.is_whole.numpy() & (table.abs().max() < 2**24)
        return table.astype(dict.fromkeys(table.columns[is_count], np.int64))

    def predict(self, model: GAN, data: TableData, source: Path) -> pd.DataFrame:
        examples = new_examples(data, source)
        log.info(
            "The score is the discriminator's probability that a row is real. qtorch sample makes events."
        )
        return results_table(examples, {"score": _realness(model, examples.inputs)})

    def resampled_metrics(
        self, predictions: pd.DataFrame, metrics: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        if _SHARE not in predictions:
            return {}
        weights = (
            column_of_numbers(predictions, "weight") if "weight" in predictions else np.ones(len(predictions))
        )
        return {"test/auc": resampled_means(column_of_numbers(predictions, _SHARE), weights)}


def _distances(real: Sample, generated: Sample, shares: np.ndarray) -> dict[str, float]:
    return {
        "auc": float(np.average(shares, weights=real.weights)),
        "auc_error": standard_error(resampled_means(shares, real.weights)),
        "kl": float(kl_divergences(real, generated).mean()),
        "correlation_gap": correlation_gap(real, generated),
    }


def _realness(model: GAN, events: Any) -> np.ndarray:
    return torch.cat([model.realness(part) for part in torch.tensor(np.asarray(events)).split(2**16)]).numpy()
