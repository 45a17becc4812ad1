import pandas as pd
import pytest

from qtorch.files import atomic_write
from qtorch.runs.run_folder import claim
from qtorch.runs.tables import write_table
from tests.running import train


def test_a_running_run_keeps_its_folder(tmp_path):
    with claim(tmp_path):
        (tmp_path / "config.yaml").touch()
        with pytest.raises(FileExistsError), claim(tmp_path):
            pass
        assert (tmp_path / "config.yaml").exists()


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    def fill_the_disk():
        with atomic_write(tmp_path / "result") as temporary:
            temporary.write_text("half")
            raise OSError("No space left")

    (tmp_path / "result").write_text("whole")
    with pytest.raises(OSError, match="No space"):
        fill_the_disk()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]


def test_a_column_of_text_may_have_any_name(tmp_path):
    write_table(tmp_path / "table.csv", pd.DataFrame({"self": ["=1+1"], "@x": [-1]}))
    assert (tmp_path / "table.csv").read_text().split() == ["self,'@x", "'=1+1,-1"]


def test_any_cell_is_read_back_as_it_was_written(tmp_path):
    table = pd.DataFrame(
        {
            "text": ['say "hi", twice', "two\nlines", None, "é"],
            "flag": [True, False, True, True],
            "score": [0.1 + 0.2, 1e-300, float("nan"), 1.0],
            "id": [2**62 + 1, -1, 0, 3],
        }
    )
    for name, rows in {"quoted.csv": table, "plain.csv.gz": table[2:].reset_index(drop=True)}.items():
        write_table(tmp_path / name, rows)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), rows)


@pytest.mark.parametrize("declared", [True, False])
def test_no_task_writes_a_table_over_a_users_file(tmp_path, monkeypatch, declared):
    if not declared:
        monkeypatch.setattr("qtorch.tasks.lmg.LMGTask.tables", ())
    (tmp_path / "levels.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"would replace .*levels\.csv"):
        train("model=vqe", "system=lmg", folder=tmp_path)
    assert (tmp_path / "levels.csv").read_text() == "mine"
    assert (tmp_path / "model.ckpt").exists() != declared
