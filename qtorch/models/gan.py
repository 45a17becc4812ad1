"""Training a generator of events against a discriminator."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.optim.lr_scheduler import LambdaLR

from qtorch.arguments import Count, NonNegative, Positive, checked
from qtorch.data import ClassificationData
from qtorch.models.minimised import OptimizerFactory, needs_fixed_objective, require_finite
from qtorch.models.network import NetworkModule, is_cheap
from qtorch.nn.generators import dense_layers
from qtorch.nn.marginals import NormalScores, PowerScores

_FITTING_ROWS = 1_000_000
_CALIBRATION_EVENTS, _COSTLY_CALIBRATION_EVENTS = 100_000, 1000
_VALIDATED_ROWS = 500  # Of each batch, since the distance takes every pair.
_ROWS_PER_CALL = 8192
_LARGEST_LOGIT = 60.0  # Its exponential is finite in single precision.


class GAN(NetworkModule):
    """A generative adversarial network with the non-saturating loss, for the rows of a `TableData`.

    Args:
        network: The generator, or a function that builds it from `settings`. It maps normal noise
            (batch, latent) to scores (batch, columns) within ±4, and has these two widths as attributes.
        scaling: "rank" trains on each column's normal scores, and maps the generator's own quantiles onto
            the data's, so that it need only learn how the columns depend on each other. With "power", a
            Yeo–Johnson transform, it must learn each column's distribution too.
        discriminator: The widths of its hidden layers.
        discriminator_lr: Its learning rate. The generator has the optimiser's own. Both fall to zero
            over the second half of training.
        momentum: Adam's β₁. With the usual 0.9, the two players circle each other.
        moment_weight: The generator's loss adds this times the squared errors of its means and second
            moments. Without it, correlations swing about their true values, and on a small table they are
            lost once the discriminator knows the rows by heart.
        optimizer: Builds the optimiser from the parameters. By default Adam, at the network's `default_lr`.
    """

    task = "qtorch.tasks.generation.GenerationTask"

    @checked
    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        scaling: Literal["rank", "power"] = "rank",
        discriminator: Sequence[Count] = (64, 64, 64),
        discriminator_lr: Positive = 0.005,
        momentum: Annotated[NonNegative, Field(lt=1)] = 0.5,
        moment_weight: NonNegative = 0.5,
        optimizer: OptimizerFactory | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, False, optimizer, settings)
        columns, latent = (getattr(self.network, name, None) for name in ("columns", "latent"))
        if not (isinstance(columns, int) and isinstance(latent, int)):
            raise ValueError("A generator needs the attributes `columns` and `latent`, its two widths.")
        self.columns, self.latent = columns, latent
        self.discriminator = nn.Sequential(*dense_layers([columns, *discriminator, 1], nn.LeakyReLU))
        self.discriminator_lr, self.momentum, self.moment_weight = discriminator_lr, momentum, moment_weight
        self.moments = nn.Buffer(torch.eye(columns + 1))
        self.scores = NormalScores(columns) if scaling == "rank" else PowerScores(columns)
        self.calibration = NormalScores(columns) if scaling == "rank" else nn.Identity()

    def forward(self, noise: Tensor) -> Tensor:
        """The events (batch, columns), in the data's units, for standard normal `noise` (batch, latent)."""
        return self.scores.inverse(self.calibration(require_finite(self.network(noise))))

    @torch.no_grad()
    def sample(self, events: int) -> Tensor:
        """New events (events, columns) on the CPU, from torch's global random numbers."""
        self.eval()
        return torch.cat([self(self._noise(count)).cpu() for count in _call_sizes(events)])

    @torch.no_grad()
    def realness(self, events: Tensor) -> Tensor:
        """The discriminator's probability (batch,) that each of the `events` (batch, columns) is real."""
        scores = self.scores(events.to(self.device).to(self.dtype), spread_ties=False)
        return self.discriminator(scores)[:, 0].sigmoid().cpu()

    def prepare(self, data: ClassificationData) -> None:
        if data.purpose != "generation" or data.input_shape != [self.columns]:
            raise ValueError(
                f'This GAN needs a table of {self.columns} columns, with purpose = "generation".'
            )
        if not self.prepared:
            events, _, weights = data.training_sample(_FITTING_ROWS)
            self.scores.fit(events, weights)
            self.moments.copy_(moments(self.scores(events.to(self.moments)), weights.to(self.moments)))
            self.prepared.fill_(True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.make_optimizer(self.network.parameters())
        if needs_fixed_objective(optimizer) or not getattr(optimizer, "uses_gradients", True):
            raise ValueError("A GAN has two players and no one loss to minimise. Use optimizer=adam or sgd.")
        if hasattr(optimizer, "attach"):
            raise ValueError(f"{type(optimizer).__name__} cannot train a GAN. Use optimizer=adam or sgd.")
        optimizer.add_param_group({"params": self.discriminator.parameters(), "lr": self.discriminator_lr})
        for group in optimizer.param_groups if "betas" in optimizer.defaults else ():
            group["betas"] = self.momentum, 0.99
        steps = self.trainer.estimated_stepping_batches
        schedule = LambdaLR(optimizer, lambda step: min(1.0, 2 * (1 - step / steps)))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        """The discriminator's loss, whose one backward pass gives both players their gradients."""
        events, _, weights = batch
        generated = self.network(self._noise(len(events)))
        judged = generated.clone()
        of_real, of_generated = self.discriminator(torch.cat([self.scores(events), judged])).chunk(2)
        if judged.requires_grad:
            # The generator minimises softplus(−logit), whose slope is −exp(−logit) times the discriminator's.
            factor = -(-of_generated.detach()).clamp(max=_LARGEST_LOGIT).exp()
            judged.register_hook(lambda slope: slope * factor)
        loss = (softplus(-of_real[:, 0]) * weights).mean() + softplus(of_generated).mean()
        if len(generated) > 1:
            # The product of two halves' errors is the squared error, without the bias of a finite batch.
            first, second = (moments(half) - self.moments for half in generated.chunk(2))
            mismatch = self.moment_weight * (first * second).sum()
            loss = loss + (mismatch - mismatch.detach())
        return self.record_training(len(events), loss)

    def validation_step(self, batch: Sequence[Tensor] | None) -> None:
        if batch is not None:
            events, _, weights = (part[:: 1 + len(part) // _VALIDATED_ROWS] for part in batch)
            generated = self.network(self._noise(len(events)))
            self.record_validation(
                len(events), distance=energy_distance(self.scores(events), weights, generated)
            )

    @torch.no_grad()
    def on_fit_end(self) -> None:
        if isinstance(self.calibration, NormalScores):
            self.eval()
            events = _CALIBRATION_EVENTS if is_cheap(self) else _COSTLY_CALIBRATION_EVENTS
            outputs = torch.cat([self.network(self._noise(count)) for count in _call_sizes(events)])
            self.calibration.fit(outputs, torch.ones(events))

    def _noise(self, events: int) -> Tensor:
        return torch.randn(events, self.latent).to(self.prepared.device).to(self.dtype)


def moments(rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """The means of x·xᵀ, (columns + 1, columns + 1), where x is one of the `rows` followed by 1."""
    padded = nn.functional.pad(rows, (0, 1), value=1.0)
    shares = 1 / len(rows) if weights is None else weights / weights.sum()
    return (padded.T * shares) @ padded


def energy_distance(real: Tensor, weights: Tensor, generated: Tensor) -> Tensor:
    """2 E|x − y| − E|x − x′| − E|y − y′| for `real` rows x with `weights`, and `generated` rows y."""
    shares = torch.cat([weights / weights.sum(), torch.full_like(generated[:, 0], -1 / len(generated))])
    rows = torch.cat([real, generated])
    return -shares @ torch.cdist(rows, rows) @ shares


def _call_sizes(events: int) -> list[int]:
    return [min(_ROWS_PER_CALL, events - start) for start in range(0, events, _ROWS_PER_CALL)]
