"""Finding a policy by its name or its file."""

from pathlib import Path

from gatekeeper import shipped
from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.formats.documents import load_yaml


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped.folder("policies").glob("*.yaml"))}


def policy_file(name_or_path: str | Path) -> Path:
    known = shipped_policies()
    path = known.get(str(name_or_path), Path(name_or_path))
    if not path.is_file():
        raise InputError(
            f"There is no policy called {name_or_path}, and no such file.",
            f"Use {' or '.join(known)}, or the path of a policy file.",
        )
    return path


def load_policy(name_or_path: str | Path) -> Policy:
    """Read a shipped policy by its name, or a hospital's own from its file."""
    policy = load_yaml(policy_file(name_or_path), Policy)
    InputError.raise_if_any(policy.problems())
    return policy
