"""SQL that reads numbers with currency signs, grouped thousands and either decimal mark."""

from collections.abc import Sequence

import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.headers import listed, shown
from fraudline_featurestore.files.raw import TABLE, Column, matches, settle
from fraudline_featurestore.files.schema import DecimalMark
from fraudline_featurestore.sql import literal

_EXPONENT = r"([eE][-+]?\d+)?"
_PLAIN = r"-?\d+(\.\d*)?" + _EXPONENT
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|[kK]r\.?|Rs\.?|zł|Kč|円|元"
_DIGITS = r"[\d.,](?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?"
_SIGNED = rf"[-+]? ?{_DIGITS}|{_DIGITS} ?-|\( ?{_DIGITS} ?\)"
_EITHER_WAY = r"[1-9]\d{0,2}[.,]\d{3}"
_FORMS: dict[DecimalMark, str] = {
    ".": r"(\d*|[1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3})(\.\d*)?" + _EXPONENT,
    ",": r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?" + _EXPONENT,
}
# Typographic minus signs and apostrophes, and no-break and thin spaces.
_TYPESET, _TYPED = "\u2212\u2013\u2019\u00a0\u202f\u2009", "--'   "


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
        mark = stated
        if mark is None and (doubt := column.first(matches(digits(column), _EITHER_WAY))):
            mark = settle(column, texts, proofs)
            if mark is None:
                raise InvalidInputError(
                    f"The numbers in {shown(column.header)} could have decimals or thousands "
                    f'({doubt}). State decimal_mark = "." or "," in a schema (--schema).'
                )
        if column.sql in plain and mark != ",":
            return f"try_cast({column.sql} AS DOUBLE)"
        _require_one_currency(column)
        return _spelled_value(column, mark or ".")

    return [value(column) for column in columns]


def _signed(column: Column) -> str:
    typed = f"translate({column.sql}, {literal(_TYPESET)}, {literal(_TYPED)})"
    return f"regexp_replace({typed}, {literal(f' ?({_CURRENCY}) ?')}, '')"


def _digits(column: Column) -> str:
    return f"trim({_signed(column)}, '-+() ')"


def _spelled_value(column: Column, mark: DecimalMark) -> str:
    readings = {
        ".": "translate(digits, ',''  ', '')",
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


def _require_one_currency(column: Column) -> None:
    found = column.db.execute(
        f"""SELECT regexp_extract({column.sql}, {literal(_CURRENCY)}) AS sign, min("row") AS first
        FROM {TABLE} WHERE sign != '' AND {matches(_signed(column), _SIGNED)}
        GROUP BY sign ORDER BY first LIMIT 2"""
    ).fetchall()
    if len(found) > 1:
        raise InvalidInputError(
            f"{shown(column.header)} mixes currencies: {listed(sign for sign, _ in found)} "
            f"(row {found[1][1] + 1}). Convert the amounts to the workspace's one currency."
        )
