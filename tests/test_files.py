import errno
from types import ModuleType

import pytest

from qtorch.files import atomic_write, source_digest


def test_a_file_is_replaced_only_once_it_is_whole(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with atomic_write(path) as temporary:
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    def write_half(path):
        with atomic_write(path) as temporary:
            temporary.write_text("ne")
            raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(OSError, match=r"No space.*result\.txt'"):
        write_half(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_the_digest_follows_every_file_of_a_package(tmp_path):
    digests = []
    for name, code in [("first", "x = 1"), ("same", "x = 1"), ("changed", "x = 2")]:
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner" / "kernel.py").write_text(code)
        package = ModuleType(name)
        package.__file__ = str(tmp_path / name / "__init__.py")
        digests.append(source_digest(package))
        assert source_digest(tmp_path / name) == digests[-1]
    assert digests[0] == digests[1] != digests[2]
