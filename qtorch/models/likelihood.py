"""Training circuits whose outcomes are the classes."""

from typing import Any, Literal

from torch import Tensor
from torch.nn.functional import nll_loss

from qtorch.arguments import checked
from qtorch.models.classifier import Classifier
from qtorch.nn import VQC, DirectReadout

__all__ = ["LikelihoodClassifier"]


class LikelihoodClassifier(Classifier):
    """A `Classifier` with one more `loss`, "likelihood": −log of the probability of the class's outcome.

    Cross-entropy first renormalises over the classes, so a circuit may send nearly every shot to an outcome
    that is no class. This loss forbids that, and it trains the members of an ensemble independently.
    """

    @checked
    def __init__(
        self,
        network: Any,
        loss: Literal["likelihood", "cross_entropy", "square"] = "likelihood",
        **settings: Any,
    ) -> None:
        super().__init__(network, "cross_entropy" if loss == "likelihood" else loss, **settings)
        self.loss_name = loss
        readouts = {type(module.readout) for module in self.modules() if isinstance(module, VQC)}
        if loss == "likelihood" and readouts != {DirectReadout}:
            raise ValueError("The likelihood loss needs readout=direct. Use model.loss=cross_entropy.")

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.loss_name == "likelihood":
            return nll_loss(logits, labels, reduction="none")
        return super().loss(logits, labels)
