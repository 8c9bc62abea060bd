"""A run's `work/` folder: the only place for patient-level files, and the state for resuming.

Everything in it is Parquet, JSON or a plain array, so reading it never runs code.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from gatekeeper.core.errors import InputError

Stored = TypeVar("Stored", bound=BaseModel)
_MARK = ".gatekeeper"


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def of(cls, run: Path) -> "Workspace":
        return cls(run.absolute() / "work")

    @property
    def scratch(self) -> Path:
        """The workers' home, current and temporary folder."""
        return self.folder / "tmp"

    @property
    def record(self) -> Path:
        """The decided record, kept until it is published."""
        return self.folder / "record.json"

    def candidate(self, name: str) -> Path:
        return self.folder / "candidates" / f"{name}.parquet"

    def drawn(self, name: str) -> Path:
        """All the synthetic patients from whom a candidate's were chosen."""
        return self.folder / "results" / f"{name}.drawn.parquet"

    def final(self, name: str) -> Path:
        """Those of them who were chosen for the whole cohort."""
        return self.folder / "results" / f"{name}.final.parquet"

    def tested(self, name: str) -> Path:
        """The released candidate as its trial had it, once the run has decided."""
        return self.folder / "results" / f"{name}.tested.parquet"

    def result(self, key: str) -> Path:
        return self.folder / "results" / f"{key}.json"

    def scores(self, digest: str) -> Path:
        return self.folder / "results" / f"{digest}.npz"

    def create(self) -> None:
        self._require_ours()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self.folder.chmod(0o700)
        (self.folder / _MARK).touch(mode=0o600)
        for name in ("tmp", "candidates", "results"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)

    def remove(self) -> int:
        """Delete the folder, and return how many files it held."""
        self._require_ours()
        if not self.folder.exists():
            return 0
        files = sum(path.is_file() and path.name != _MARK for path in self.folder.rglob("*"))
        # The mark goes last, so that a deletion that was cut short can be finished.
        for path in sorted(self.folder.iterdir(), key=lambda path: path.name == _MARK):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        self.folder.rmdir()
        return files

    def keep_only(self, names: list[str]) -> None:
        """Drop the candidates that an earlier run in this folder left."""
        for path in (self.folder / "candidates").iterdir():
            if path.stem not in names:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _require_ours(self) -> None:
        if self.folder.is_symlink() or (
            self.folder.is_dir()
            and any(self.folder.iterdir())
            and not (self.folder / _MARK).exists()
        ):
            raise InputError(
                f"{self.folder} was not made by gatekeeper, which would delete it.",
                "Name another folder for the run.",
            )


def read_if_whole(path: Path, model: type[Stored]) -> Stored | None:
    """Resume state that is missing, damaged or another version's is simply worked out again."""
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
