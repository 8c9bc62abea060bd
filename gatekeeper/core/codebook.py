"""A release's codebook, in the form of a Data Package, version 2 (datapackage.org).

It tells a recipient what the columns mean, and holds no value that the released files do not show.
A stored record's package must give the bytes whose digest was sealed: so a new field is None by
default, and the others keep their order.
"""

import hashlib
from typing import Literal, Self

import pydantic
from pydantic import AliasGenerator, ConfigDict
from pydantic.alias_generators import to_camel

from gatekeeper.core.frozen import Frozen

FILE_NAME = "datapackage.json"
PROFILE = "https://datapackage.org/profiles/2.0/datapackage.json"
Value = int | float | str
FieldType = Literal["integer", "number", "string", "date", "datetime"]


class _Described(Frozen):
    model_config = ConfigDict(alias_generator=AliasGenerator(serialization_alias=to_camel))


class Category(_Described):
    value: Value
    label: str | None = None
    source_code: str | None = None  # where the file holds the label in place of the source's code


class Constraints(_Described):
    required: bool = False  # no cell is empty
    minimum: Value | None = None
    maximum: Value | None = None
    enum: tuple[Value, ...] | None = None


class Field(_Described):
    name: str
    type: FieldType
    title: str | None = None
    description: str | None = None
    format: str | None = None
    decimal_char: str | None = None
    missing_values: tuple[str, ...] | None = None
    unit: str | None = None
    coarsened: str | None = None
    categories: tuple[Category, ...] | None = None
    value_labels: tuple[Category, ...] | None = None  # where the standard allows no `categories`
    constraints: Constraints = Constraints()


class Reference(_Described):
    resource: str
    fields: tuple[str, ...]


class ForeignKey(_Described):
    fields: tuple[str, ...]
    reference: Reference


class TableSchema(_Described):
    fields: tuple[Field, ...]
    missing_values: tuple[str, ...] = ("",)
    primary_key: tuple[str, ...] | None = None
    foreign_keys: tuple[ForeignKey, ...] | None = None


class CsvDialect(_Described):
    delimiter: str
    line_terminator: str
    double_quote: bool | None = None


class Resource(_Described):
    name: str
    type: Literal["table"] = "table"
    path: str
    format: str
    encoding: str | None = None
    dialect: CsvDialect | None = None
    description: str | None = None
    dropped_columns: tuple[str, ...] = ()
    table_schema: TableSchema = pydantic.Field(serialization_alias="schema")


class Package(_Described):
    profile: str | None = pydantic.Field(default=None, serialization_alias="$schema")
    name: str = "synthetic-patient-data"
    title: str = "Synthetic patient data"
    description: str = (
        "No row describes a real patient. Codes and ranges are those of the released files. "
        "report.pdf holds the terms of use, and the SHA-256 of every file, this one included."
    )
    resources: tuple[Resource, ...]

    def as_file(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude_none=True, indent=2).encode() + b"\n"


class Codebook(Frozen):
    sha256: str  # of the file; a later version may spell the same package otherwise
    package: Package

    @classmethod
    def of(cls, package: Package) -> Self:
        return cls(sha256=hashlib.sha256(package.as_file()).hexdigest(), package=package)
