import errno
import os
import stat
import subprocess
import sys

import pytest

from tenfill.storage.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("earlier")
    return path


def test_the_new_contents_appear_only_at_the_end(earlier):
    with replacing(earlier) as temporary:
        temporary.write_text("later")
        assert temporary.suffix == ".csv"
        assert earlier.read_text() == "earlier"
    assert earlier.read_text() == "later"
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), ValueError(), OSError(errno.ENOSPC, "full")])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(earlier, failure):
    with pytest.raises(type(failure)), replacing(earlier) as temporary:
        temporary.write_text("half")
        raise failure
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_kill_leaves_the_earlier_file(earlier):
    script = (
        "import sys; from tenfill.storage.atomic import replacing\n"
        "with replacing(sys.argv[1]) as path: path.write_text('half'); print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, earlier]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert earlier.read_text() == "earlier"


def test_errors_name_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"table\.csv"), replacing(tmp_path / "absent" / "table.csv"):
        pass
    with pytest.raises(IsADirectoryError), replacing(tmp_path):
        pass


def test_a_protected_file_is_refused(earlier, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Permissions do not bind root.
    with pytest.raises(PermissionError), replacing(earlier):
        pass


@posix
def test_permissions_are_kept_and_new_files_get_the_usual_ones(earlier):
    earlier.chmod(0o640)
    fresh = earlier.with_name("fresh.csv")
    usual = earlier.with_name("usual.csv")
    usual.touch()
    with replacing(earlier) as temporary, replacing(fresh):
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o640
    assert fresh.stat().st_mode == usual.stat().st_mode


@posix
def test_a_link_is_followed(earlier):
    link = earlier.with_name("link.csv")
    link.symlink_to(earlier)
    with replacing(link) as temporary:
        temporary.write_text("later")
    assert link.is_symlink()
    assert earlier.read_text() == "later"


@posix
def test_pipes_and_descriptors_are_written_in_place(earlier):
    pipe = earlier.with_name("pipe")
    os.mkfifo(pipe)
    with replacing(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()
    with earlier.open("r+") as file:
        with replacing(f"/dev/fd/{file.fileno()}") as path:
            path.write_text("through the descriptor")
        file.seek(0)
        assert file.read() == "through the descriptor"
