"""Cache managers for the tests, and ways to look into a cache."""

import contextlib
import errno
import os
import warnings
from pathlib import Path

import triton
from triton.runtime.cache import FileCacheManager, RemoteCacheBackend

from tilewright._files import write_whole


class FullDisk(FileCacheManager):
    """Has no room for a binary, and fails as Triton's own manager then does."""

    def put(self, data, filename, binary=True):
        if not filename.endswith(".cubin"):
            return super().put(data, filename, binary)
        partial = Path(self.cache_dir, f"tmp.pid_{os.getpid()}_0")
        partial.mkdir()
        (partial / filename).write_bytes(data[:10])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class FolderAsServer(RemoteCacheBackend):
    def __init__(self, key):
        self.folder = Path(os.environ["SERVER_FOLDER"], key)

    def get(self, filenames):
        return {
            name: (self.folder / name).read_bytes() for name in filenames if (self.folder / name).exists()
        }

    def put(self, filename, data):
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self.folder / filename, data)


def entry_of(compiled):
    return Path(next(iter(compiled.metadata_group.values()))).parent


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@contextlib.contextmanager
def cache_hits():
    """Gives a list of whether each compilation was served by the cache."""
    hits = []
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        yield hits


@contextlib.contextmanager
def no_warning():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", category=UserWarning, module="tilewright")
        yield
