"""A folder of script files, and what each held when it was last pushed or pulled."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tapeline.core.errors import TapelineError

MANIFEST = "tapeline.json"
SUFFIX = ".tl"
DEFAULTS = {"instrument": "BTCUSDT", "timeframe": "1h", "last": "90d"}


@dataclass
class Project:
    root: Path
    manifest: dict[str, Any]

    @staticmethod
    def at(root: Path) -> "Project":
        path = root / MANIFEST
        try:
            manifest = json.loads(read_text(path)) if path.exists() else {"defaults": DEFAULTS}
        except json.JSONDecodeError as error:
            raise TapelineError("invalid_file", f"{path} is not valid JSON: {error}.") from None
        if not isinstance(manifest, dict) or not all(
            isinstance(manifest.get(key, {}), dict) for key in ("defaults", "synced")
        ):
            message = f"{path} must be an object, as must its `defaults` and `synced`."
            raise TapelineError("invalid_file", message)
        return Project(root, manifest)

    @staticmethod
    def find() -> "Project | None":
        folders = (Path.cwd(), *Path.cwd().parents)
        return next((Project.at(each) for each in folders if (each / MANIFEST).is_file()), None)

    @staticmethod
    def here() -> "Project":
        if project := Project.find():
            return project
        raise TapelineError("not_found", f"No {MANIFEST} here or above. Run `tapeline init`.")

    @property
    def defaults(self) -> dict[str, Any]:
        """For `tapeline run`."""
        return dict(self.manifest.get("defaults", {}))

    @property
    def folder(self) -> Path:
        return self.root / "scripts"

    def path_of(self, slug: str) -> Path:
        return self.folder / f"{slug}{SUFFIX}"

    def files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*{SUFFIX}"))

    def is_as_synced(self, slug: str, source: str) -> bool:
        return bool(self.manifest.get("synced", {}).get(slug) == _digest(source))

    def note_synced(self, slug: str, source: str) -> None:
        self.manifest.setdefault("synced", {})[slug] = _digest(source)
        self.save()

    def save(self) -> None:
        write_text(self.root / MANIFEST, json.dumps(self.manifest, indent=2, sort_keys=True) + "\n")


def script_file(name: str) -> Path | None:
    """The file that a path or a slug stands for, if there is one."""
    path = Path(name).expanduser()
    if path.suffix and path.is_file():
        return path
    project = Project.find()
    in_project = project and project.path_of(name.removesuffix(SUFFIX))
    return in_project if in_project and in_project.is_file() else None


def script_text(given: str) -> str:
    """What a `.tl` file holds. Anything else is a script's own text, or a saved one's name."""
    return read_text(script_file(given) or Path(given)) if given.endswith(SUFFIX) else given


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise TapelineError("invalid_file", f"{path} is not UTF-8. Save it as that.") from None
    except OSError as error:
        raise TapelineError("not_found", f"{path}: {error.strerror}.") from None


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise TapelineError("invalid_request", f"{path}: {error.strerror}.") from None


def as_read(source: str) -> str:
    """A saved script's text as its file would be read."""
    return source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]
