"""Numbers with a currency or a unit, by price-parser, which knows no signs."""

import re

from latelearn.formats.values.spellings import Mark, decimal_marks, in_ascii

_LONGEST = 60  # characters
_SEPARATORS = {"point": ".", "comma": ","}
_SYMBOL = r"(?:[A-Z]{0,2}[$£¥฿\u20a0-\u20bf￥])"
_DIGITS = r"\.?\d(?:[\d.,'’ ]*\d)?"
_MONEY = re.compile(
    rf"[-+( ]*{_SYMBOL}[-+( ]*{_DIGITS}(?:[.,]-)?[-) ]*"
    rf"|[-+( ]*{_DIGITS}(?:[.,]-)?[-) ]*{_SYMBOL}[-)]?"
    rf"|\((?=.*[.,]){_DIGITS}\)|(?=.*[.,]){_DIGITS}-"  # as accountants write a negative number
)
_ONE_NUMBER = re.compile(rf"(\D{{0,12}}?(?:[a-z]\.)?)({_DIGITS})(\D{{0,24}})")
_NOTHING = re.compile(rf"{_SYMBOL} *-|- *{_SYMBOL}")  # as they write zero


def is_money(text: str) -> bool:
    """Whether a text can be nothing but an amount: `$5` and `(1.50)`, but not `R5` or `(1)`."""
    if len(text) > _LONGEST:
        return False
    return bool(_MONEY.fullmatch(text := in_ascii(text)) or _NOTHING.fullmatch(text))


def digits_of(text: str) -> str:
    """An amount of money without its sign and currency. Any other text stays as it is."""
    parts = _ONE_NUMBER.fullmatch(in_ascii(text)) if is_money(text) else None
    return parts[2] if parts else text


def amount_in(text: str, decimal: Mark = "either", *, any_unit: bool = True) -> float | None:
    """The one number in a text such as `($1,200.50)`, `1.200,50 €` or, with `any_unit`, `-3 °C`."""
    if len(text) > _LONGEST:
        return None
    if _NOTHING.fullmatch(text := in_ascii(text)):
        return 0.0
    if not (parts := _ONE_NUMBER.fullmatch(text)):
        return None
    before, digits, after = parts.groups()
    if not (marks := decimal_marks(digits)) and " " in digits:
        return None  # several numbers
    from price_parser import Price  # it takes a while to import

    if len(marks) > 1:  # as in 1.200: those who put the currency last group with points
        is_european = decimal not in marks and "." in digits and is_money(text) and "€" in after
        marks = ["comma" if decimal == "comma" or is_european else "point"]
    after = re.sub(r"^[.,]-", "", after)  # 12,- has no cents
    unit = (before + after).strip("-+() ")
    separator = _SEPARATORS[marks[0]] if marks else None
    price = Price.fromstring(digits.replace("’", "'"), unit, decimal_separator=separator)
    if price.amount_float is None or not (
        any_unit or is_money(text) or unit in ("", price.currency)
    ):
        return None
    in_brackets = "(" in before and ")" in after
    has_minus = "-" in (before[:1], before.rstrip()[-1:], after[-1:]) or after.startswith("- ")
    return -price.amount_float if in_brackets or has_minus else price.amount_float
