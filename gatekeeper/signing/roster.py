"""Who may sign a report in which role. The seal covers this list, and so binds it."""

from typing import Literal

from pyhanko.pdf_utils.generic import DictionaryObject, NameObject, TextStringObject

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.policy import SignoffRole

_CATALOGUE_KEY = NameObject("/XXGatekeeperRoster")  # XX marks a private key: ISO 32000, annex E


class Roster(Frozen):
    """Certificates by their SHA-256 fingerprints."""

    version: Literal[1, 2] = 1  # from 2 on, our signatures name gatekeeper as their application
    roles: dict[SignoffRole, tuple[str, ...]]
    intermediates: tuple[str, ...]

    def role_of(self, fingerprint: str) -> SignoffRole | None:
        return next((role for role, own in self.roles.items() if fingerprint in own), None)

    def write(self, catalogue: DictionaryObject) -> None:
        catalogue[_CATALOGUE_KEY] = TextStringObject(self.model_dump_json())

    @classmethod
    def read(cls, catalogue: DictionaryObject) -> "Roster":
        return cls.model_validate_json(str(catalogue[_CATALOGUE_KEY]))
