"""The list of patients who must be left out."""

import numpy as np

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Request, Source
from gatekeeper.data.reading.labels import patient_key
from gatekeeper.data.reading.sources import read_sheet


def opt_out_keys(request: Request) -> frozenset[str] | None:
    if request.opt_out is None:
        return None
    sheet = read_sheet(Source(path=request.opt_out.path, header_row=1))
    return frozenset(map(patient_key, [sheet.names[0], *sheet.columns[0].texts.to_pylist()]))
