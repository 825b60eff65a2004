"""A whole home in one file: a gzipped tar of its database and files, in a sealed file."""

import gzip
import io
import os
import shutil
import sqlite3
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from dormouse.base.errors import NotFoundError, StorageError, UsageError
from dormouse.base.files import sync_folder
from dormouse.host.home import Home
from dormouse.host.home_backup import sealed_file
from dormouse.host.moving.arriving import leads_back
from dormouse.host.moving.move import SCRATCH, hold_agents
from dormouse.host.moving.obstacles import need_room
from dormouse.store.connection import connect, storage_errors
from dormouse.store.migrations import STEPS, format_of

FORMAT = "dormouse-home-backup"
VERSION = 1
_MAX_PATH_BYTES = 4096
_FETCHED_AGAIN = "models"  # the search model
_UNPACKING_ERRORS = (tarfile.TarError, gzip.BadGzipFile, zlib.error)


@contextmanager
def scratch(home: Home, purpose: str) -> Iterator[Path]:
    """A private folder on the home's disk, for one process at a time. What a crash leaves goes at the next use."""
    folder = home.path / f"{SCRATCH}-{purpose}"
    folder.mkdir(mode=0o700, exist_ok=True)
    with hold_agents(home, folder):
        try:
            shutil.rmtree(folder / "work", ignore_errors=True)
            (folder / "work").mkdir(mode=0o700)
            yield folder / "work"
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def write_home(home: Home, path: Path, password: str | None, now: int) -> int:
    """Returns how many agents it holds. The daemon never waits for it, since it only reads the database."""
    if path.resolve().is_relative_to(home.path.resolve()):
        raise UsageError(f"{path} is inside the home, and would be lost with it. Name a file elsewhere.")
    partial = path.with_name(f".{path.name}.partial")
    with hold_agents(home), scratch(home, "backup") as folder:
        count, database_format = _copy_database(home, database := folder / home.database.name)
        header = {"format": FORMAT, "version": VERSION, "database": database_format, "made_at": now}
        partial.unlink(missing_ok=True)
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                sealed = sealed_file.Writer(file, header, password)
                with (
                    gzip.GzipFile("", "wb", compresslevel=1, fileobj=sealed) as zipped,
                    tarfile.open(fileobj=zipped, mode="w|", format=tarfile.GNU_FORMAT) as archive,
                ):
                    archive.add(database, database.name)
                    for each in _files_of(home):
                        _add(archive, home, each)
                sealed.finish()
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    sync_folder(path.parent)
    return count


def _copy_database(home: Home, path: Path) -> tuple[int, int]:
    """In one read transaction, so that the copy is of one moment. Returns its number of agents, and its format."""
    with closing(connect(home.database, as_it_is=True)) as db, storage_errors(path):
        [(size,)] = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        need_room(home.path, size)
        path.touch(0o600)
        with closing(sqlite3.connect(path)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            db.backup(copy)
            if copy.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise StorageError(f"{home.database} is damaged, so no backup was made. Keep the earlier ones.")
            return int(copy.execute("SELECT count(*) FROM agents").fetchone()[0]), format_of(copy)


def _files_of(home: Home) -> Iterator[str]:
    def refuse_if_agents(error: OSError) -> None:  # any other may be a volume's lost+found
        if Path(error.filename).is_relative_to(home.agents) and not isinstance(error, FileNotFoundError):
            raise StorageError(f"Cannot read {error.filename}: {error.strerror}. No backup was made.")

    left_out = (home.database.name, home.lock_file.name, SCRATCH)
    for folder, folders, names in os.walk(home.path, onerror=refuse_if_agents, followlinks=True):
        if folder == str(home.path):
            folders[:] = [name for name in folders if name != _FETCHED_AGAIN and not name.startswith(left_out)]
            names = [name for name in names if not name.startswith(left_out)]
        folders[:] = [name for name in folders if not leads_back(Path(folder, name))]
        yield from (os.path.join(folder, name) for name in names)


def _add(archive: tarfile.TarFile, home: Home, path: str) -> None:
    if os.path.isfile(path):
        with suppress(FileNotFoundError), open(path, "rb") as file:  # its agent may just have been deleted
            entry, found = tarfile.TarInfo(os.path.relpath(path, home.path)), os.fstat(file.fileno())
            entry.size, entry.mode, entry.mtime = found.st_size, found.st_mode & 0o777, int(found.st_mtime)
            archive.addfile(entry, file)


class _Entry(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> object:
        """Only files and long names. The library would read any other header into memory, whatever its size."""
        if self.type != tarfile.REGTYPE and (self.type != tarfile.GNUTYPE_LONGNAME or self.size > _MAX_PATH_BYTES):
            raise ValueError
        return super()._proc_member(archive)  # type: ignore[misc]  # tarfile's hook for subclasses has no stub


def unpack_home(path: Path, folder: Path, ask_password: Callable[[], str | None]) -> tuple[Home, int]:
    """Also returns when the backup was made."""
    try:
        with path.open("rb") as file:
            header = sealed_file.read_header(file)
            if header["format"] != FORMAT:
                raise ValueError
            if header["version"] > VERSION or header["database"] > len(STEPS):
                raise StorageError(f"A newer Dormouse wrote {path}. Upgrade this one. Nothing was changed.")
            if not 0 <= (made_at := header["made_at"]) < 2**40:
                raise ValueError
            sealed = io.BufferedReader(sealed_file.Reader(file, header, ask_password))
            with (
                gzip.GzipFile("", "rb", fileobj=sealed) as zipped,
                tarfile.open(fileobj=zipped, mode="r|", tarinfo=_Entry) as archive,
            ):
                for entry in archive:
                    _extract(archive, entry, folder)
                zipped.read()  # to the end, where a cut would show
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path}. `dormouse revive` needs only a key and a relay.") from None
    except (ValueError, KeyError, TypeError, EOFError, RecursionError, IsADirectoryError, *_UNPACKING_ERRORS):
        raise UsageError(
            f"{path} is not a whole backup of a home. `dormouse backup` makes one; "
            "a file from `dormouse export` opens with `dormouse import`."
        ) from None
    return Home.open(folder), int(made_at)


def _extract(archive: tarfile.TarFile, entry: tarfile.TarInfo, folder: Path) -> None:
    name = Path(entry.name)
    is_foreign = name.is_absolute() or ".." in name.parts or folder / name == Home(folder).lock_file
    if is_foreign or not (content := archive.extractfile(entry)):
        raise ValueError
    need_room(folder, entry.size)
    for parent in reversed(name.parents):
        (folder / parent).mkdir(mode=0o700, exist_ok=True)
    with (folder / name).open("wb") as file:
        shutil.copyfileobj(content, file)
    (folder / name).chmod(entry.mode & 0o777)
