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
    training: ClassScores | None,
    meaning: str,
) -> list[Section]:
    """The figures for the test `result`. `baselines` score the same examples, and join the ROC curve.

    `training` scores a sample of the training set, and `meaning` says what a score is.
    """
    if len(classes) == 2:
        curves, caption = {"Model": result.against_rest(1), **baselines}, f"The signal is class {classes[1]}."
    else:
        curves = {name: result.against_rest(index) for index, name in enumerate(classes)}
        caption = "Each class against all others."
    test = "Test set." if result.weights is None else "Test set, weighted."
    learning = "Training values are means since the previous validation, or a search's best."
    scores = f"{test} Each class has unit area. {meaning}"
    if training is not None and training.has_every_class():
        scores += " Points are training examples. A small p-value of the KS test means overtraining."
        histograms = Section("Scores and overtraining", scores, score_histograms(result, classes, training))
    else:
        histograms = Section("Scores", scores, score_histograms(result, classes))
    return [
        *([Section("Learning curves", learning, learning_curves(epochs))] if epochs else []),
        Section("ROC curve", f"{test} {caption}", roc_curves(curves)),
        histograms,
        Section(
            "Confusion matrix",
            f"{test} The prediction is the most probable class.",
            confusion_matrix(result.confusion_matrix().numpy(), classes),
        ),
    ]
