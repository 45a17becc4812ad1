import pytest
import torch

from qtorch.metrics import BinaryScores


def test_summary_of_a_case_counted_by_hand():
    result = BinaryScores(torch.tensor([0.9, 0.8, 0.5, 0.7, 0.6, 0.1]), torch.tensor([1, 1, 1, 0, 0, 0]))
    assert result.confusion_matrix().tolist() == [[1, 2], [1, 2]]
    assert result.summary() == pytest.approx(
        {"auc": 7 / 9, "accuracy": 0.5, "efficiency": 2 / 3, "purity": 0.5}
    )


def test_scores_that_tie_in_float32_keep_their_order():
    scores = torch.tensor([20.0, 21, 22, 23], dtype=torch.float64).sigmoid()
    assert BinaryScores(scores, torch.tensor([0, 0, 1, 1])).auc() == 1


def test_one_class_has_no_auc():
    with pytest.raises(ValueError, match="both classes"):
        BinaryScores(torch.tensor([0.2, 0.9]), torch.tensor([1, 1])).summary()
