"""Features of a schema's own fields: numbers, ages, a distance, and categories by their risk."""

import numpy as np

from fraudline_featurestore.kernels.compiled import DAY, Array, kernel
from fraudline_featurestore.kernels.traits import find

_EARTH_KM = 6_371.0


@kernel
def fill(
    numbers: Array,
    codes: Array,
    local: Array,
    plain: Array,
    dates: Array,
    places: Array,
    known_codes: Array,
    risks: Array,
    out: Array,
    column: int,
) -> None:
    """Writes from `column` on. `plain`, `dates` and `places` are positions in `numbers`.

    `known_codes` are sorted, each with its field's position in its high 32 bits.
    """
    for i in range(len(out)):
        values, k = numbers[i], column
        for position in plain:
            out[i, k] = values[position]
            k += 1
        for position in dates:
            out[i, k] = np.floor((local[i] // DAY - values[position]) / 365.2425)
            k += 1
        if len(places):
            out[i, k] = _kilometres(
                values[places[0]], values[places[1]], values[places[2]], values[places[3]]
            )
            k += 1
        for field in range(codes.shape[1]):
            out[i, k + field] = risks[find(known_codes, (field << 32) + int(codes[i, field]))]


@kernel
def _kilometres(lat: float, lon: float, other_lat: float, other_lon: float) -> float:
    north, east = np.radians(other_lat - lat), np.radians(other_lon - lon)
    across = np.cos(np.radians(lat)) * np.cos(np.radians(other_lat))
    haversine = np.sin(north / 2) ** 2 + across * np.sin(east / 2) ** 2
    return float(2 * _EARTH_KM * np.arcsin(np.sqrt(np.minimum(np.abs(haversine), 1.0))))
