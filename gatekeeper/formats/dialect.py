"""How a file spells its table, so that a release can be spelled the same way."""

from gatekeeper.core.frozen import Frozen


class Dialect(Frozen):
    format: str = "csv"
    encoding: str = "utf-8"
    bom: bool = False
    delimiter: str = ","
    line_end: str = "\n"
    decimal: str = "."
    date_format: str = "%Y-%m-%d"
    dates_as_numbers: bool = True  # in the columns whose kind says that the source has them so

    @property
    def codec(self) -> str:
        return "utf-8-sig" if self.bom and self.encoding == "utf-8" else self.encoding
