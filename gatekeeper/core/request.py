"""A request: which table, what its columns are, and whom it is for."""

from typing import Literal

from pydantic import Field

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.schema import ColumnType, Role

Language = Literal["en", "de"]
Effort = Literal["quick", "standard", "full"]


class Source(Frozen):
    path: str | None = None  # relative to the request file


class ColumnSpec(Frozen):
    type: ColumnType
    role: Role = "other"


class Output(Frozen):
    format: Literal["csv", "xlsx", "parquet"] = "csv"
    rows: int | None = Field(default=None, gt=0)


class Request(Frozen):
    version: Literal[1] = 1
    data: Source
    columns: dict[str, ColumnSpec]
    target: str
    policy: str = "controlled-research"  # a shipped policy's name, or a file
    purpose: str
    recipient: str
    legal_basis: str
    ethics_reference: str
    conditions: tuple[str, ...] = ()
    simulated: bool = False
    language: Language = "en"
    output: Output = Output()
