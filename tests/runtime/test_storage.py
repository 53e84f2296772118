import tempfile

import pytest

from tildefit.runtime.storage import atomically, read_document, write_document


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")

    def fail_halfway():
        with atomically(path) as temporary:
            temporary.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("mode", ["w+", "w+b"])
def test_a_wrapped_file_takes_a_document(mode):
    with tempfile.NamedTemporaryFile(mode) as file:
        write_document(file, "Kind", ["é\ud800"])
        file.seek(0)
        with read_document(file) as document:
            assert document == ("Kind", ["é\ud800"])
