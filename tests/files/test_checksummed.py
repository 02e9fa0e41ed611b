import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash

import curation
from curation.files.checksummed import read_checksummed, unless_read_only, write_checksummed
from curation.files.hashing import code_version


@pytest.mark.parametrize("body", [b"", b"x", bytes(range(256))])
def test_a_file_is_its_body_then_the_digest_and_any_damage_reads_as_absent(tmp_path, body):
    path = tmp_path / "a" / "b" / "file"
    assert read_checksummed(path) is None
    write_checksummed(path, body)
    whole = body + xxhash.xxh3_128_hexdigest(body).encode()
    assert (path.read_bytes(), read_checksummed(path)) == (whole, body)
    assert not any(each.stat().st_mode & 0o077 for each in (path, *path.parents[:2]))
    for i in range(len(whole)):
        for damaged in whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]:
            path.write_bytes(damaged)
            assert read_checksummed(path) is None


def test_only_a_lack_of_permission_is_passed_over():
    for number in errno.EACCES, errno.EROFS:
        with unless_read_only():
            raise OSError(number, "")
    with pytest.raises(OSError, match="full"), unless_read_only():
        raise OSError(errno.ENOSPC, "full")


def test_the_code_version_follows_the_code_and_not_its_place(tmp_path):
    def version():
        script = "from curation.files.hashing import code_version; print(code_version())"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    copy = shutil.copytree(Path(curation.__file__).parent, tmp_path / "curation")
    assert version().strip() == code_version()
    with (copy / "algorithms" / "search" / "exact.py").open("a") as file:
        file.write("\n")
    assert version().strip() != code_version()
