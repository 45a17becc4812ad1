"""The figures of a classification run."""

from collections.abc import Mapping, Sequence

from qtorch.metrics import BinaryScores, ClassScores
from qtorch.report.page import Section
from qtorch.report.plots import confusion_matrix, learning_curves, roc_curves, score_histograms


def classification_sections(
    epochs: Sequence[Mapping[str, float]],
    result: ClassScores,
    baselines: Mapping[str, BinaryScores],
    classes: Sequence[str],
) -> list[Section]:
    """The figures for the test `result`. `baselines` score the same examples, and join the ROC curve."""
    if len(classes) == 2:
        curves, caption = {"Model": result.against_rest(1), **baselines}, f"The signal is class {classes[1]}."
    else:
        curves = {name: result.against_rest(index) for index, name in enumerate(classes)}
        caption = "Each class against all others."
    test = "Test set." if result.weights is None else "Test set, weighted."
    learning = "Training values are means since the previous validation, or a search's best."
    return [
        *([Section("Learning curves", learning, learning_curves(epochs))] if epochs else []),
        Section("ROC curve", f"{test} {caption}", roc_curves(curves)),
        Section("Scores", f"{test} Each class has unit area.", score_histograms(result, classes)),
        Section(
            "Confusion matrix",
            f"{test} The prediction is the most probable class.",
            confusion_matrix(result.confusion_matrix().numpy(), classes),
        ),
    ]
