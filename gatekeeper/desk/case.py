"""One run as the desk shows it: the ledger's entries, and the dossier once its seal has verified.

A run is found by its id in the ledger, and its files by their names under the seal. No path ever
comes from a request.
"""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from gatekeeper.core.errors import GatekeeperError, VerificationError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.core.record import Record
from gatekeeper.desk.guard import Refusal
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Entry, Run
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.verify import REPORT, Signed, check_folder, digests, has_expired
from gatekeeper.site.folder import Site


@dataclass(frozen=True)
class Case:
    site: Site
    run: Run
    entries: list[Entry]
    holders: list[Run]  # the runs whose file holds this one's rows, itself included

    @classmethod
    def find(cls, site: Site, run_id: str) -> "Case":
        with open_ledger(site.ledger_path, site.secret) as ledger:
            run = ledger.runs().get(run_id)
            if run is None:
                raise Refusal("not_found", 404)
            entries = [entry for entry in ledger.entries if entry.run_id == run_id]
            return cls(site, run, entries, queries.holders(ledger, run))

    @property
    def folder(self) -> Path:
        return Path(self.run.facts.folder)

    @property
    def dossier_folder(self) -> Path:
        """A later run in the same folder moves the dossier aside."""
        aside = self.folder / "earlier" / self.run.run_id / "audit"
        return aside if aside.is_dir() else self.folder / "audit"

    def dossier(self) -> Signed:
        return self._verified(self.dossier_folder)

    def previous(self) -> "tuple[Case, Record] | None":
        """Return the run that this one reissues or extends, if its dossier still verifies."""
        with suppress(GatekeeperError):
            if self.run.facts.builds_on:
                earlier = Case.find(self.site, self.run.facts.builds_on)
                return earlier, earlier.dossier().record
        return None

    def open_roles(self, dossier: Signed) -> list[SignoffRole]:
        """Return the roles that can approve now. Signing again completes a killed approval."""
        roles = dict.fromkeys(dossier.record.policy.signoff)
        if self.run.status == "awaiting_signoff":
            return [role for role in roles if role not in self.run.signed] or list(roles)
        unfinished = self.run.status == "released" and (self.folder / "pending").is_dir()
        return list(roles) if unfinished and self.dossier_folder.parent == self.folder else []

    def shareable_report(self) -> bytes:
        """Return the report of a release, or the one that waits for signatures."""
        if self.run.status == "awaiting_signoff":
            return self._verified(self.folder / "pending", signoff_due=False).pdf
        return self._release().pdf

    def archive(self) -> IO[bytes]:
        """Return a ZIP file of exactly what the release's report vouches for."""
        release, file = self._release(), tempfile.TemporaryFile()  # noqa: SIM115
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(REPORT, release.pdf)
            for name in digests(release.record):
                archive.write(self.folder / "release" / name, name)
        file.seek(0)
        return file

    def _release(self) -> Signed:
        if self.run.status != "released":
            raise Refusal("not_released")
        release = self._verified(self.folder / "release")
        if has_expired(release.record):
            raise Refusal("not_released")
        return release

    def _verified(self, folder: Path, *, signoff_due: bool = True) -> Signed:
        if not folder.is_dir():
            raise Refusal("moved", 404)
        try:
            signed = check_folder(folder, self.site.trust(), signoff_due=signoff_due)
        except VerificationError as error:
            error.code = "damaged"
            raise
        edition = "dossier" if folder.name == "audit" else "shareable"
        if (signed.record.run_id, signed.record.edition) != (self.run.run_id, edition):
            raise Refusal("moved", 404)
        return signed
