"""SQL that reads numbers with currency signs, grouped thousands and either decimal mark."""

from collections.abc import Sequence

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.headers import shown
from fraudline_featurestore.files.raw import Column, matches, settle
from fraudline_featurestore.files.schema import DecimalMark
from fraudline_featurestore.sql import literal, one_row

_EXPONENT = r"([eE][-+]?\d+)?"
_PLAIN = r"-?\d+(\.\d*)?" + _EXPONENT
_CENTS = r"-?\d{1,15}([.,]\d\d?)?"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|[kK]r\.?|Rs\.?|zł|Kč|円|元"
_DIGITS = r"[\d.,](?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?"
_SIGNED = rf"[-+]? ?{_DIGITS}|{_DIGITS} ?-|\( ?{_DIGITS} ?\)"
_EITHER_WAY = r"[1-9]\d{0,2}[.,]\d{3}"
_THREE_DIGITS = "[.,\uff0c\uff0e]" + r"\p{Nd}{3}"
_FORMS: dict[DecimalMark, str] = {
    ".": r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d*)?" + _EXPONENT,
    ",": r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?" + _EXPONENT,
}
# Typographic minus signs and apostrophes, no-break and thin spaces, and full-width , - . / 0-9.
_TYPESET = "\u2212\u2013\u2019\u00a0\u202f\u2009" + "".join(map(chr, range(0xFF0C, 0xFF1A)))
_TYPED = "--'   ,-./0123456789"


def number_values(columns: Sequence[Column], stated: DecimalMark | None) -> list[str]:
    """A DOUBLE for each column, null where it cannot be read.

    Most values show their own decimal mark. Those like `1.234` take the file's.
    """
    texts = [column for column in columns if column.is_text]
    plain = {c.sql for c in texts if not c.first(f"NOT {matches(c.sql, _PLAIN)}")}

    def digits(column: Column) -> str:
        return f"ltrim({column.sql}, '-')" if column.sql in plain else _digits(column)

    def proofs(column: Column) -> dict[DecimalMark, str]:
        point, comma = (matches(digits(column), form) for form in _FORMS.values())
        if column.sql in plain:
            return {".": f"NOT {comma}"}
        return {".": f"{point} AND NOT {comma}", ",": f"{comma} AND NOT {point}"}

    def value(column: Column) -> str:
        if not column.is_text:
            return column.sql if column.kind == pa.float64() else "NULL::DOUBLE"
        mark: DecimalMark | None = "."
        likely = f"regexp_matches({column.sql}, {literal(_THREE_DIGITS)})"
        if doubt := column.first(f"if({likely}, {matches(digits(column), _EITHER_WAY)}, false)"):
            mark = settle(column, texts, proofs, stated)
            if mark is None:
                raise InvalidInputError(
                    f"The numbers in {shown(column.header)} could have decimals or thousands "
                    f'({doubt}). State decimal_mark = "." or "," in a schema (--schema).'
                )
        if column.sql in plain and mark != ",":
            return f"try_cast({column.sql} AS DOUBLE)"
        # The commonest spellings skip the full reading, which is ten times slower.
        bare = f"trim({column.sql}, {literal(_only_currency(column).rstrip('.') + ' ')})"
        return f"""CASE WHEN {matches(bare, _CENTS)} THEN replace({bare}, ',', '.')::DOUBLE
            ELSE {_spelled_value(column, mark or ".")} END"""

    return [value(column) for column in columns]


def _signed(column: Column) -> str:
    typed = f"translate({column.sql}, {literal(_TYPESET)}, {literal(_TYPED)})"
    return f"regexp_replace({typed}, {literal(f' ?({_CURRENCY}) ?')}, '')"


def _digits(column: Column) -> str:
    return f"trim({_signed(column)}, '-+() ')"


def _spelled_value(column: Column, mark: DecimalMark) -> str:
    readings = {
        ".": "translate(digits, ','' ', '')",
        ",": "translate(digits, ',.'' ', '.')",
    }
    order = sorted(_FORMS, key=lambda form: form != mark)
    branches = " ".join(f"WHEN {matches('digits', _FORMS[m])} THEN {readings[m]}" for m in order)
    # A lambda over a list of one names a value, so that it is computed once.
    size = f"[try_cast(CASE {branches} END AS DOUBLE) FOR digits IN [trim(signed, '-+() ')]][1]"
    sign = f"CASE WHEN {matches('signed', '[-(].*|.*-')} THEN -1 ELSE 1 END"
    currency_inside = matches(column.sql, rf".*\d ?({_CURRENCY}) ?\d.*")
    number = f"CASE WHEN {matches('signed', _SIGNED)} THEN {sign} * {size} END"
    return f"[{number} FOR signed IN [if({currency_inside}, NULL, {_signed(column)})]][1]"


def _only_currency(column: Column) -> str:
    """The currency sign of a column, or an empty text. Refuses a second one."""
    priced = f"regexp_matches({column.sql}, {literal(_CURRENCY)})"
    number = matches(_signed(column), _SIGNED)
    first = column.first(f"if({priced}, {number}, false)")
    if first is None:
        return ""
    (sign,) = one_row(column.db, "SELECT regexp_extract(?, ?)", first.text, _CURRENCY)
    other = f"NOT contains({column.sql}, {literal(sign)}) AND {priced}"
    if second := column.first(f"if({other}, {number}, false)"):
        raise InvalidInputError(
            f"{shown(column.header)} mixes currencies ({first}, {second}). "
            "Convert the amounts to the workspace's one currency."
        )
    return str(sign)
