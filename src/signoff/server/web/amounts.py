"""Reading numbers as people type them: with separators, a currency, a unit, or 万 and 亿.

A sign or a unit is dropped only if the question does not count in another.
"""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from signoff.model.language import Phrase
from signoff.server.web.parsing import Mistyped, narrow

_MAX_LENGTH = 400
_AMOUNT = re.compile(
    r"(?P<sign>[+-]?) ?(?P<before>[^0-9.,+-]*)(?P<late_sign>[+-]?)"
    r"(?P<digits>\.?[0-9](?:[0-9,.' ]*[0-9])?\.?)(?P<power>[eE][+-]?[0-9]{1,3})?"
    r" ?(?P<scale>[十百千]?[万萬亿億]|千(?![克米瓦卡]))?(?P<after>[^0-9]*)"
)
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:[, ']\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d*)?")
_WITH_COMMA = re.compile(r"[1-9]\d{0,2}(?:[. ]\d{3})+,\d\d?")
_POINT_OR_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_POWERS = {"十": 1, "百": 2, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}

_SIGNS = {
    "USD": "$ us$ dollar dollars 美元 美金",
    "EUR": "€ euro euros 欧元",
    "GBP": "£ 英镑",
    "CNY": "¥ cn¥ rmb yuan 元 圆 块 块钱 人民币",
    "JPY": "¥ jp¥ yen 円 日元",
    "HKD": "$ hk$ dollar dollars 港元 港币",
    "TWD": "$ nt$ 新台币 台币",
    "CAD": "$ c$ ca$ dollar dollars 加元",
    "AUD": "$ a$ au$ dollar dollars 澳元",
    "NZD": "$ nz$ dollar dollars",
    "SGD": "$ s$ dollar dollars 新加坡元",
    "MXN": "$ mx$ pesos",
    "BRL": "r$",
    "INR": "₹ rupees 卢比",
    "KRW": "₩ 韩元",
    "RUB": "₽ 卢布",
    "CHF": "瑞士法郎",
    **dict.fromkeys(["SEK", "NOK", "DKK", "PLN", "CZK", "THB", "VND", "IDR", "MYR", "AED", "ZAR", "BTC"], ""),
}
_NAMES = {code: [code.lower(), *signs.split()] for code, signs in _SIGNS.items()}
_CURRENCIES = {name: {code for code in _NAMES if name in _NAMES[code]} for names in _NAMES.values() for name in names}
# A lone 元 is money only after a figure or as a unit: 单元 and 模块 are not.
_MONEY = re.compile(
    r"(?<![a-z])[a-z]{0,2}[$¥]|[a-z]+|(?:(?<=[0-9万千为是])|(?<=[0-9] ))[元圆块]|(?<![一-鿿])元(?![一-鿿])|"
    + "|".join(sorted((name for name in _CURRENCIES if len(name) > 1 and not name.isascii()), key=len, reverse=True))
    + "|[€£₹₩₽円]"
)
_SCALED = re.compile(
    r"(?<![a-z])(?:cents?|pence|fen|minor|thousands|millions|billions)(?![a-z])|[万亿千]元|(?<![一-鿿])[分万亿](?![一-鿿])|单位[为是]?[分万亿]"
)
_SAME_UNITS = [
    {"%", "percent", "pct", "percentage", "百分比"},
    {"kg", "公斤", "千克"},
    {"day", "天"},
    {"hour", "h", "小时"},
]
_COUNTS = {"个", "件", "份", "次", "张", "人", "位", "台", "pcs"}


class Units(NamedTuple):
    """What a question says about how a number is counted."""

    own: str = ""
    """The field's name and description, and the values of its neighbours such as `currency` and `unit`."""
    around: str = ""
    """The question's other words. They count only if `own` names no currency."""
    currency: str = ""
    """The value of a neighbour named `currency`, which outranks both."""


def currencies_in(text: str) -> dict[str, set[str]]:
    return {name: _CURRENCIES[name] for name in _MONEY.findall(narrow(text).lower()) if name in _CURRENCIES}


def _check_currency(sign: str, units: Units) -> None:
    stated = units.currency.strip()
    named = currencies_in(stated) or ({stated: {stated.upper()}} if stated else {})
    named = named or currencies_in(units.own) or currencies_in(units.around)
    # Where several are named, nothing says which one this field is in.
    if other := next((name for name, codes in named.items() if not codes & _CURRENCIES[sign.lower()]), None):
        unit = other.upper() if len(other) == 3 else other
        raise Mistyped(
            Phrase("You typed {typed}, but this question names {unit}. Nothing is converted.", typed=sign, unit=unit)
        )


def _check_unit(unit: str, units: Units) -> None:
    word, said = unit.lower().removesuffix("s"), narrow(units.own).lower()
    names = next((same for same in _SAME_UNITS if word in same), {word})
    if word and any(re.search(rf"(?<![a-z]){re.escape(name)}s?(?![a-z])", said) for name in names):
        return
    if unit.lower() not in _COUNTS:
        raise Mistyped(Phrase("This field does not say that it counts in {unit}. Enter the number alone.", unit=unit))


def _check_marks(marks: Iterable[str], scale: str, units: Units) -> None:
    scaled = _SCALED.search(narrow(units.own).lower())
    for mark in filter(None, [scale, *marks]):
        is_money = mark.lower() in _CURRENCIES
        if scaled and (is_money or mark == scale):
            raise Mistyped(Phrase("This field counts in {unit}. Enter the number alone.", unit=scaled[0]))
        if mark != scale:
            (_check_currency if is_money else _check_unit)(mark, units)


def _ungrouped(digits: str) -> str:
    if _WITH_POINT.fullmatch(digits):
        return re.sub("[, ']", "", digits)
    if _WITH_COMMA.fullmatch(digits):
        return re.sub("[. ]", "", digits).replace(",", ".")
    if re.fullmatch(r"\d+,\d+", digits):
        readings = {"point": unambiguous(digits.replace(",", ".")), "whole": digits.replace(",", "")}
        raise Mistyped(Phrase("The comma could mean {point} or {whole}. Enter the one that you mean.", **readings))
    raise Mistyped(Phrase("Enter a number, such as 1250.50."))


def unambiguous(digits: str) -> str:
    """A decimal as it can be typed: 1.125 as 1.1250, since many write 1125 that way."""
    return f"{digits}0" if _POINT_OR_GROUP.fullmatch(digits) else digits


def decimal(text: str, units: Units) -> str:
    """A number's digits as typed, without what surrounds and groups them."""
    found = _AMOUNT.fullmatch(narrow(text)) if len(text) <= _MAX_LENGTH else None
    if found is None or (found["sign"] and found["late_sign"]):
        raise Mistyped(Phrase("Enter a number, such as 1250.50."))
    before, scale = found["before"].strip(), found["scale"] or ""
    if before and before.lower() not in _CURRENCIES:
        raise Mistyped(Phrase("Enter a number, such as 1250.50."))
    digits = found["sign"] + found["late_sign"] + _ungrouped(found["digits"]) + (found["power"] or "")
    marks = [before, found["after"].strip().removesuffix("整")]
    _check_marks(marks, scale, units)
    if not scale and _POINT_OR_GROUP.fullmatch(digits):
        readings = {"point": unambiguous(digits.rstrip("0").rstrip(".")), "whole": digits.replace(".", "")}
        raise Mistyped(Phrase("The point could mean {point} or {whole}. Enter the one that you mean.", **readings))
    return f"{Decimal(digits).scaleb(sum(map(_POWERS.__getitem__, scale))):f}" if scale else digits


def number(text: str, units: Units) -> int | float:
    digits = decimal(text, units)
    if digits.lstrip("+-").isdigit():
        return int(digits)
    if not math.isfinite(float(digits)):
        raise Mistyped(Phrase("This number is too large."))
    return float(digits)


def integer(text: str, units: Units) -> int:
    whole = re.fullmatch(r"([+-]?\d+)(\.0*)?", decimal(text, units))
    if whole is None:
        raise Mistyped(Phrase("Enter a whole number."))
    return int(whole[1])
