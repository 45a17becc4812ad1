"""A classifier or a regressor as a function of raw features alone, for an ONNX file."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from qtorch.data import ClassificationData, TableData
from qtorch.nn.preprocessing import PreprocessingStep, Quantiles, Root, Standardise
from qtorch.tasks.task import Export

_EXAMPLES = 33
_GAPS = (math.nan, math.inf, -math.inf)


def examples_export(
    members: Sequence[nn.Module], data: ClassificationData, output: str, kind: str, columns: Sequence[Any]
) -> Export:
    """The export of one model, or of one for each fold, which a second input chooses between.

    The `output` has these `columns`, which the metadata lists under their `kind`, such as "classes".
    """
    table = data if isinstance(data, TableData) else None
    placeholders = None if table is None or table.placeholders is None else torch.tensor(table.placeholders)
    missing = table.missing if table else []

    def outputs(features: Tensor, fold: Tensor | None = None) -> Tensor:
        is_missing = ~(features.abs() < math.inf)
        for value in missing:
            is_missing = is_missing | (features == value)
        filled = torch.where(is_missing, 0.0 if placeholders is None else placeholders, features)
        result = members[0](filled).float()
        for number, member in enumerate(members[1:], 1):
            assert fold is not None
            result = torch.where(fold[:, None] % len(members) == number, member(filled).float(), result)
        if placeholders is None:  # `predict` refuses such a row, and a graph cannot.
            return torch.where(is_missing.flatten(1).any(1, keepdim=True), math.nan, result)
        return result

    features = _typical_inputs(members[0], data.input_shape)
    for row, value in enumerate([*_GAPS, *missing][: _EXAMPLES // 2], 1):
        features.flatten(1)[-row, row % features[0].numel()] = value
    examples = {"features": features}
    metadata: dict[str, Any] = {kind: columns, "generated": data.generated}
    notes = [f"{kind.capitalize()}: {', '.join(map(str, columns))}"]
    if table:
        metadata |= {"features": table.features, "missing": missing, "cut": table.cut}
        notes.insert(0, f"Features: {', '.join(table.features or ())}")
        if table.cut:
            notes.append(f"The file applies no cut. The model was trained on rows with {table.cut}")
    if table and len(members) > 1:
        examples["fold"] = torch.arange(_EXAMPLES)
        metadata |= {"folds": len(members), "fold_by": table.fold_by}
        given = table.fold_by or "the column fold of qtorch predict, or any number for a row that is new"
        notes.append(f"The second input chooses one of the {len(members)} folds' models. Give it {given}.")
    return Export(outputs, examples, output, metadata, notes)


def _typical_inputs(model: nn.Module, shape: Sequence[int]) -> Tensor:
    """Random inputs (rows, *shape), on the scale of the training data if the preprocessing shows it."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(_EXAMPLES, *shape, generator=generator)
    scaling = next((step for step in model.modules() if isinstance(step, PreprocessingStep)), None)
    if isinstance(scaling, Quantiles) and len(scaling.knots) == noise[0].numel():
        places = torch.randint(scaling.KNOTS - 1, (len(scaling.knots), _EXAMPLES), generator=generator)
        low, high = (scaling.knots.float().gather(1, places + step).T.reshape(noise.shape) for step in (0, 1))
        return low.lerp(high, noise.clamp(0, 1)).contiguous()
    if isinstance(scaling, Standardise) and scaling.mean.shape == noise.shape[1:]:
        return (scaling.mean + scaling.spread * noise).float()
    return (scaling.scale * noise).square().float() if isinstance(scaling, Root) else noise
