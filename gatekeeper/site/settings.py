"""The site's settings file. A relative path in it starts at the site folder."""

from pathlib import Path
from typing import Annotated, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from gatekeeper.core.errors import InputError
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.policy import SignoffRole

FILE_NAME = "site.yaml"
Role = Literal["seal"] | SignoffRole
Address = Annotated[str, Field(pattern=r"^[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+$")]
Addresses = Annotated[
    tuple[Address, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class Holder(Frozen):
    """Someone who may sign in a role."""

    role: Role
    certificate: str
    key: str | None = None  # a file or a PKCS#11 URI; a real officer brings their own
    passphrase_file: str | None = None


class MailRecipients(Frozen):
    """IT gets the mail of a role that has no address."""

    it: Addresses = Field(min_length=1)
    dpo: Addresses = ()
    controller: Addresses = ()
    requester: Addresses = ()


class Mail(Frozen):
    host: str = Field(min_length=1)
    port: int = Field(default=0, ge=0, le=65535)  # 0 is the usual one: 25, or 465 with `tls`
    security: Literal["starttls", "tls", "none"] = "starttls"
    user: str | None = None
    password_file: str | None = None
    sender: Address
    to: MailRecipients

    @model_validator(mode="after")
    def _keeps_the_password_secret(self) -> Self:
        if self.user and self.security == "none":
            raise ValueError("`user` needs the `security` starttls or tls")
        return self


class Settings(Frozen):
    version: Literal[1] = 1
    hospital: str = Field(min_length=1)
    trial: bool = False
    logo: str | None = None
    templates: str | None = None
    timestamp_url: str | None = Field(default=None, pattern=r"^https?://\S+$")
    mail: Mail | None = None
    signers: tuple[Holder, ...]


def parse(values: object, source: str) -> Settings:
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'content'}: {fault['msg']}"
            for fault in error.errors()
        )
        raise InputError(
            f"{source}: {faults}.", "docs/reference/site.md lists the settings."
        ) from None
    if [holder.role for holder in settings.signers].count("seal") != 1:
        raise InputError(f"{source} must name exactly one seal.", "Correct `signers`.")
    return settings


def load(folder: Path) -> Settings:
    path = folder / FILE_NAME
    try:
        values = yaml.safe_load(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is no site folder: it has no {FILE_NAME}.",
            "Check --site, or make one with `gatekeeper setup --site DIR --trial`.",
        ) from None
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}.", "Work as the account that owns the site."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}", "Correct that line.") from None
    return parse(values, str(path))


def dump(settings: Settings) -> bytes:
    values = settings.model_dump(mode="json")
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, encoding="utf-8")
