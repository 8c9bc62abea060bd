"""What an SPSS, Stata or SAS file says about its columns, apart from their values."""

from gatekeeper.core.frozen import Frozen


class ColumnLabels(Frozen):
    title: str | None  # the variable label
    values: dict[str, str]  # the label of each code, whether or not a row has that code
    applied: bool  # whether the cells hold the labels in place of the codes
