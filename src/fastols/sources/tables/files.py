"""From paths, globs and folders to files."""

import glob
import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fastols.errors import FastOLSError, FileError, InputTypeError, MissingFileError, suggestion

COMPRESSION = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4", "xz": "xz", "zip": "zip"}
_FORMATS = {
    **dict.fromkeys(["parquet", "parq", "pq"], "Parquet"),
    **dict.fromkeys(["arrow", "arrows", "feather", "ipc"], "Arrow"),
    **dict.fromkeys(["csv", "tsv", "tab", "psv"], "CSV"),
}
_MAGIC = {b"PAR1": "Parquet", b"ARRO": "Arrow", b"\xff\xff\xff\xff": "Arrow"}
_FOREIGN = {"xls", "xlsx", "ods", "json", "jsonl", "npy", "npz", "orc", "avro", "dta", "pkl"}
_KEY = re.compile(r"([\w%. ]+)=([^=]*)")
_END = 2**16  # the bytes at each end of a file that identify it
_SMALL = 2**18  # bytes, of a file that is read whole


class File:
    def __init__(self, name: str, filesystem: Any = None) -> None:
        self.name = name
        self.filesystem = filesystem  # of pyarrow, unless the file is local
        *_, before, last = ["", "", *name.rpartition("/")[2].lower().split(".")[1:]]
        # That of the format, and that of the compression; either may be empty.
        self.suffixes = (before, last) if last in COMPRESSION else (last, "")
        self.size = self.inode = 0  # unless it is a regular, local file; opening it will tell more
        if filesystem is None:
            with suppress(OSError, ValueError):
                if stat.S_ISREG((status := os.stat(name)).st_mode):  # noqa: PTH116
                    self.size, self.inode = status.st_size, status.st_ino
        self.small = 0 < self.size <= _SMALL

    @cached_property
    def path(self) -> str:
        if self.filesystem is None:
            return os.path.realpath(self.name)
        system, name = self.filesystem, self.name
        while hasattr(system, "base_fs"):
            system, name = system.base_fs, system.base_path + name
        scheme = system.type_name.removeprefix("py::fsspec+")
        if scheme in ("local", "file"):
            return os.path.realpath(name)
        return f"{scheme}://{system.normalize_path(name).lstrip('/')}"

    @property
    def known_format(self) -> str | None:
        return _FORMATS.get(self.suffixes[0]) or self._magic

    @cached_property
    def _magic(self) -> str | None:
        with self.open() as stream:
            return _MAGIC.get(stream.read(4))

    @property
    def format(self) -> str:
        if not (known := self.known_format) and self.suffixes[0] in _FOREIGN:
            raise FileError(f"cannot read {self.name}: save it as Parquet, CSV or Arrow")
        return known or "CSV"

    @cached_property
    def keys(self) -> dict[str, str]:
        """The partition keys, from the folders like year=2024 that directly hold it."""
        keys: list[tuple[str, str]] = []
        for folder in reversed(self.name.split("/")[:-1]):
            if not (match := _KEY.fullmatch(folder)):
                break
            keys.insert(0, (unquote(match[1]), unquote(match[2])))
        return dict(keys)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """The bytes as they are stored. Any failure to read or decode them names the file."""
        try:
            opener = self.filesystem.open_input_file if self.filesystem else pa.OSFile
            with opener(self.name) as stream:
                yield stream
        except (FastOLSError, MemoryError):
            raise
        except (OSError, EOFError, pa.ArrowException) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            hint = (
                "" if getattr(error, "errno", None) else " Is it cut short, or still being written?"
            )
            raise FileError(f"cannot read {self.name}: {cause}.{hint}") from error

    def read(self) -> bytes:
        """All of a small file, in the fewest calls to the system."""
        descriptor = os.open(self.name, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            data = os.read(descriptor, self.size + 1)
            while len(data) != self.size and (more := os.read(descriptor, _SMALL)):
                data += more
            return data
        finally:
            os.close(descriptor)

    def identify(self) -> tuple[int, str]:
        with self.open() as stream:
            size = stream.size()
            digest = hashlib.sha256(stream.read(min(size, _END)))
            stream.seek(max(size - 8, 0))
            last = stream.read(8)
            footer = int.from_bytes(last[:4], "little") + 8 if last[4:] == b"PAR1" else 0
            stream.seek(max(size - max(footer, _END), 0))
            digest.update(stream.read())
        return size, digest.hexdigest()


def list_files(paths: Iterable[str | os.PathLike[str]], filesystem: Any) -> list[File]:
    """Each file once: in the order given, and sorted by name within a glob or a folder."""
    filesystem = filesystem and _arrow_filesystem(filesystem)
    files = [file for path in paths for file in _expand(os.fspath(path), filesystem)]
    first, *others = _distinct(files)
    kind = first.format
    for file in others:
        if file.format != kind:
            raise FileError(
                f"{first.name} is {kind} but {file.name} is {file.format}. "
                "Choose one kind with a pattern such as *.parquet."
            )
    return [first, *others]


def _distinct(files: list[File]) -> Iterable[File]:
    """Resolving a path costs a call for each folder in it, so do it only where two may be one."""
    uses = Counter(file.inode for file in files)
    found: dict[int | str, File] = {}
    for file in files:
        found.setdefault(file.inode if uses[file.inode] == 1 else file.path, file)
    return found.values()


def _arrow_filesystem(filesystem: Any) -> Any:
    from pyarrow import fs

    if isinstance(filesystem, fs.FileSystem):
        return filesystem
    if not hasattr(filesystem, "protocol"):
        kind = type(filesystem).__name__
        raise InputTypeError(f"filesystem must be one of pyarrow or fsspec, not {kind}")
    return fs.PyFileSystem(fs.FSSpecHandler(filesystem))


def _expand(given: str, filesystem: Any) -> list[File]:
    scheme, _, path = given.rpartition("://")
    if scheme and filesystem is None:
        raise FileError(
            f"cannot read the URL {given}. Pass a pyarrow dataset, or the path with filesystem=, "
            "such as pyarrow.fs.S3FileSystem()."
        )
    if not path:
        raise FileError("cannot read a file with an empty name")
    if filesystem is None:
        if path[0] == "~" or path != os.path.normpath(path):  # pathlib is slow
            path = str(Path(path).expanduser())
        path = path.replace(os.sep, "/")
        if (file := File(path)).size:
            return [file]
    elif scheme in ("http", "https"):
        path = given  # the one kind of file system whose paths keep their scheme
    try:
        root, names = _remote(path, filesystem) if filesystem else _local(path)
    except OSError as error:
        raise FileError(f"cannot read {given}: {error.strerror or error}") from error
    if root is None:
        return [File(path, filesystem)]
    if any("_delta_log/" in name for name in names):
        raise FileError(
            f"{given} is a Delta table, whose folder also holds deleted rows. "
            "Pass DeltaTable(path).to_pyarrow_dataset()."
        )
    hidden = re.compile(r"(^|/)(\.|_(?![^/]*=[^/]*/))")
    meant = hidden.search(path[len(root) :])
    files = [
        File(n, filesystem) for n in sorted(names) if meant or not hidden.search(n[len(root) :])
    ]
    # Notes and the like may lie beside the data.
    if files := [file for file in files if file.known_format] or files:
        return files
    near = Path(path)
    if not filesystem and path == root and not near.exists() and near.parent.is_dir():
        hint = suggestion(near.name, (other.name for other in near.parent.iterdir()))
        raise MissingFileError(f"there is no file {given}" + f"; {hint}" * hint.endswith("?"))
    raise MissingFileError(f"found no files at {given}")


def _root(pattern: str) -> str:
    """The folder above the first wildcard, or all of a path that has none."""
    return re.sub(r"[^/]*[*?\[].*", "", pattern)


def _local(path: str) -> tuple[str | None, list[str]]:
    """Where a search began and what it found; or None, if the path is itself a file."""

    def walk(name: str) -> Iterator[str]:
        if not os.path.isdir(name):  # noqa: PTH112
            yield name
            return
        with os.scandir(name) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    inner = entry.name if name == "." else f"{name}/{entry.name}"
                    yield from walk(inner) if entry.is_dir() else [inner]

    if os.path.isfile(path):  # noqa: PTH113
        return None, []
    if Path(path).is_dir():
        return "" if path == "." else path, list(walk(path))
    if Path(path).exists():
        raise OSError("it is a pipe or a device. Save the data to a file first.")
    matches = (m.replace(os.sep, "/").rstrip("/") for m in glob.glob(path, recursive=True))  # noqa: PTH207
    return _root(path), list({name for match in matches for name in walk(match)})


def _remote(path: str, filesystem: Any) -> tuple[str | None, list[str]]:
    from pyarrow import fs

    kind = filesystem.get_file_info(path).type
    if kind == fs.FileType.File:
        return None, []
    root = path if kind == fs.FileType.Directory else _root(path)
    selector = fs.FileSelector(root.rstrip("/"), allow_not_found=True, recursive=True)
    names = [info.path for info in filesystem.get_file_info(selector) if info.is_file]
    if root != path:
        pattern = path.strip("/").split("/")
        names = [name for name in names if _matches(name.strip("/").split("/"), pattern)]
    # Some file systems add a leading slash.
    return "/" * (bool(names) and names[0][0] == "/" != root[:1]) + root, names


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether a file, or a folder above it, matches."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return any(_matches(parts[j:], pattern[1:]) for j in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
