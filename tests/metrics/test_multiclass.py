import pytest
import torch
from sklearn.metrics import accuracy_score, roc_auc_score

from qtorch.metrics import BinaryScores, ClassScores


@pytest.fixture(params=[2, 4])
def result(request):
    torch.manual_seed(0)
    labels = torch.arange(200) % request.param
    logits = torch.randn(200, request.param).round() + torch.nn.functional.one_hot(labels)
    return ClassScores(logits.double().softmax(1), labels)


def test_the_summary_agrees_with_scikit_learn(result):
    scores = result.probabilities if result.classes > 2 else result.probabilities[:, 1]
    summary = result.summary()
    assert summary["auc"] == pytest.approx(roc_auc_score(result.labels, scores, multi_class="ovr"))
    assert summary["accuracy"] == pytest.approx(accuracy_score(result.labels, result.probabilities.argmax(1)))


def test_a_weight_counts_like_copies_and_a_negative_one_cancels(result):
    copies = torch.randint(1, 4, (200,))
    repeated = ClassScores(
        *(each.repeat_interleave(copies, 0) for each in (result.probabilities, result.labels))
    )
    weights = torch.cat([copies + 1, -torch.ones(200)]).double()
    weighted = ClassScores(result.probabilities.repeat(2, 1), result.labels.repeat(2), weights)
    assert weighted.summary() == pytest.approx(repeated.summary())


def test_background_rejection():
    scores = torch.tensor([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2])
    result = BinaryScores(scores, torch.tensor([1, 0, 1, 1, 0, 0, 1, 0]))
    assert result.rejection(0.5) == 4
    assert result.rejection(0.8) == pytest.approx(4 / 3)
    assert result.rejection(0.25) == 4  # None of the four passes.
