"""Currency symbols and codes, and amounts of money whose value does not depend on the locale."""

import re

_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MXN MYR NGN "
    "NOK NZD PEN PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
CURRENCY = re.compile(rf"(?:[A-Z]{{0,2}}[$£¥฿₠-₿]|{_CODES.replace(' ', '|')}|Rs\.?|kr\.?|zł|Kč)")

_MONEY = re.compile(rf"(-?){CURRENCY.pattern} ?([-\d,.]+)|([-\d,.]+) ?{CURRENCY.pattern}")
# Three decimals are excluded, because €1.500 is 1500 in many locales.
_AMOUNT = re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d\d?)?")


def parse_amount(text: str) -> float | None:
    """Return the value of `text` if it is one currency and a number with a decimal point, and otherwise None.

    >>> parse_amount("-$1,200.50"), parse_amount("5 CAD"), parse_amount("€1.500"), parse_amount("SKU 5")
    (-1200.5, 5.0, None, None)
    """
    match = _MONEY.fullmatch(text)
    digits = "".join(match.groups("")) if match else ""
    return float(digits.replace(",", "")) if _AMOUNT.fullmatch(digits) else None
