"""A transaction's own features, its card's recent windows, and how it fits both profiles."""

import numpy as np

from fraudline_featurestore.kernels import profiles
from fraudline_featurestore.kernels.calendar import part_of_day
from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import DAY, HOUR, Array, kernel
from fraudline_featurestore.kernels.traits import CATEGORY_RISK, NIGHT, RISK, SURPRISE

_WINDOW_NAMES = {1: "hour", 6: "6 hours", 24: "day", 48: "2 days", 168: "week", 336: "2 weeks"}
_WINDOWS = tuple(hours * HOUR for hours in _WINDOW_NAMES)
_LAGS = 3
_SEASONED = 30.0
"""Ages in days and counts stop here, or they would tell the trees the date."""

OWN = (
    Feature("amount", "AMOUNT", "An amount of {value}"),
    Feature("hour", "TIME_OF_DAY", "The time of day"),
    Feature("weekday", "TIME_OF_DAY", "The day of the week"),
    Feature("category_risk", "CATEGORY", "A category in which fraud is common"),
    Feature("surprise", "AMOUNT_FOR_CATEGORY", "An unusual amount for this category"),
    Feature("risk", "AMOUNT_FOR_CATEGORY", "An amount typical of fraud in this category"),
)
_RECENT = "RECENT_PURCHASES"
WINDOWED = tuple(
    Feature(f"{name}_{hours}h", reason, f"{text} in the past {span}")
    for hours, span in _WINDOW_NAMES.items()
    for name, reason, text in (
        ("count", "VELOCITY", "{value} earlier purchases"),
        ("spent", "RECENT_SPENDING", "{value} spent"),
        ("largest", "RECENT_SPENDING", "A purchase of {value}"),
        ("nights", _RECENT, "{value} purchases at night"),
        ("mean_risk", _RECENT, "Purchases typical of fraud"),
        ("least_risk", _RECENT, "Purchases typical of fraud"),
        ("mean_surprise", _RECENT, "Unusual purchases"),
    )
)
LAGGED = tuple(
    Feature(f"{name}_{lag}_back", reason, text)
    for lag in range(1, _LAGS + 1)
    for name, reason, text in (
        ("hours", "VELOCITY", f"{{value}} hours since purchase {lag} back"),
        ("amount", _RECENT, "A recent purchase of {value}"),
        ("hour", _RECENT, "The time of day of a recent purchase"),
        ("risk", _RECENT, "A recent purchase typical of fraud"),
    )
)
HABITS = (
    Feature("same_merchant", "CARD_HABITS", "{value} recent purchases at this merchant"),
    Feature("same_category", "CARD_HABITS", "{value} recent purchases in this category"),
    Feature("over_category_mean", "AMOUNT_FOR_CARD", "{value} times its usual in this category"),
    Feature("over_recent_mean", "AMOUNT_FOR_CARD", "{value} times the card's recent average"),
    Feature("recent_outliers", "RECENT_SPENDING", "{value} recent purchases far above the usual"),
    Feature("days_since_outlier", "RECENT_SPENDING", "A recent purchase far above the usual"),
    Feature("recent_peak", "RECENT_SPENDING", "A recent purchase {value} times the usual"),
)
CARD_PROFILE, MERCHANT_PROFILE = (
    tuple(
        Feature(f"{entity}_{name}", reason.format(entity.upper()), text.replace("_", entity))
        for name, reason, text in (
            ("age", "{}_HABITS", "How long this _ has been known"),
            ("daily_count", "{}_HABITS", "This _ averages {value} transactions a day"),
            ("mean_amount", "{}_HABITS", "This _ averages {value} a transaction"),
            ("amount_ratio", "AMOUNT_FOR_{}", "{value} times this _'s average amount"),
            ("amount_z", "AMOUNT_FOR_{}", "An unusual amount for this _"),
            ("over_max", "AMOUNT_FOR_{}", "{value} times this _'s largest amount"),
            ("hour_share", "TIME_OF_DAY", "The time of day, for this _"),
        )
    )
    for entity in ("card", "merchant")
)
FEATURES = OWN + WINDOWED + LAGGED + HABITS + CARD_PROFILE + MERCHANT_PROFILE
_WINDOWED, _LAGGED, _HABITS, _CARD, _MERCHANT, _END = (
    int(end)
    for end in np.cumsum(
        [len(group) for group in (OWN, WINDOWED, LAGGED, HABITS, CARD_PROFILE, MERCHANT_PROFILE)]
    )
)


@kernel
def fill(
    events: Array,
    local: Array,
    traits: Array,
    depth: Array,
    at: Array,
    card_profiles: Array,
    merchant_profiles: Array,
    out: Array,
) -> None:
    """Writes `FEATURES` of the events at `at` into the first columns of `out`."""
    for i in range(len(at)):
        e, row = at[i], out[i]
        earlier, amount = min(depth[e], CONTEXT), np.float64(events[e]["amount"])
        row[:_END] = np.nan
        row[0] = amount
        row[1] = _hour(local[e])
        row[2] = (local[e] // DAY + 3) % 7
        row[3] = traits[e, CATEGORY_RISK]
        row[4] = traits[e, SURPRISE]
        row[5] = traits[e, RISK]
        _windows(events, traits, e, earlier, row[_WINDOWED:])
        for k in range(min(earlier, _LAGS)):
            lag, back = _LAGGED + 4 * k, e - 1 - k
            row[lag] = (events[e]["time"] - events[back]["time"]) / HOUR
            row[lag + 1] = events[back]["amount"]
            row[lag + 2] = _hour(local[back])
            row[lag + 3] = traits[back, RISK]
        _against_profile(card_profiles[i], abs(amount), local[e], row[_CARD:])
        _against_profile(merchant_profiles[i], abs(amount), local[e], row[_MERCHANT:])
        _habits(events, e, earlier, row[_CARD + 2], row[_HABITS:])


@kernel
def _hour(local: int) -> float:
    """Hours since 04:00, so that a night is one stretch for a tree to split off."""
    return (local - 4 * HOUR) % DAY // HOUR


@kernel
def _windows(events: Array, traits: Array, e: int, earlier: int, out: Array) -> None:
    count, spent, largest, nights, risk, least_risk, surprise = 0, 0.0, 0.0, 0.0, 0.0, np.inf, 0.0
    for w in range(len(_WINDOWS)):
        while count < earlier and events[e]["time"] - events[e - 1 - count]["time"] < _WINDOWS[w]:
            back = e - 1 - count
            count += 1
            spent += events[back]["amount"]
            largest = max(largest, events[back]["amount"])
            nights += traits[back, NIGHT]
            risk += traits[back, RISK]
            least_risk = min(least_risk, traits[back, RISK])
            surprise += traits[back, SURPRISE]
        out[7 * w], out[7 * w + 1], out[7 * w + 3] = count, spent, nights
        if count:
            out[7 * w + 2] = largest
            out[7 * w + 4] = risk / count
            out[7 * w + 5] = least_risk
            out[7 * w + 6] = surprise / count


@kernel
def _habits(events: Array, e: int, earlier: int, usual: float, out: Array) -> None:
    if not earlier:
        return
    event = events[e]
    same_merchant, same_category, category_spent, spent, outliers, peak = 0, 0, 0.0, 0.0, 0, 0.0
    for back in range(e - earlier, e):
        past = events[back]
        amount = abs(past["amount"])
        spent += amount
        same_merchant += past["merchant"] == event["merchant"]
        if past["category"] == event["category"]:
            same_category += 1
            category_spent += amount
        if event["time"] - past["time"] < _WINDOWS[-1]:
            peak = max(peak, amount)
            if amount > 2.5 * usual:
                outliers += 1
                out[5] = (event["time"] - past["time"]) / DAY
    out[0], out[1], out[4] = same_merchant, same_category, outliers
    if same_category:
        out[2] = _ratio(event["amount"], category_spent / same_category)
    out[3] = _ratio(event["amount"], spent / earlier)
    out[6] = _ratio(peak, usual)


@kernel
def _against_profile(profile: Array, amount: float, local: int, out: Array) -> None:
    count = profile[profiles.COUNT]
    if not count:
        out[0] = 0
        return
    days = max(1.0, local // DAY - profile[profiles.FIRST_DAY])
    mean_log = profile[profiles.LOG_SUM] / count
    variance = max(0.0, profile[profiles.LOG_SQUARES] / count - mean_log**2)
    out[0] = min(days, _SEASONED)
    out[1] = count / days
    out[2] = profile[profiles.SUM] / count
    out[3] = _ratio(amount, out[2])
    out[4] = (np.log1p(amount) - mean_log) / np.sqrt(variance + 1 / count)
    out[5] = _ratio(amount, profile[profiles.MAX])
    out[6] = (profile[profiles.PARTS + part_of_day(local)] + 1) / (count + 4)


@kernel
def _ratio(amount: float, usual: float) -> float:
    return abs(amount) / (usual + 0.01)
