"""Writes SQL that takes off an amount what accounting adds to a number: a currency, CR or DR, a dash for zero."""

from breadcrumbs.deliveries.values.numbers import GAPS, matches, trimmed, without
from breadcrumbs.sql.text import literal

# ISO 4217, and the commonest withdrawn codes. Any three letters would take in units too, such as KGM, PCS or MIO.
CODES = (
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF "
    "CLP CNH CNY COP CRC CUP CVE CZK DEM DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD "
    "HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD "
    "MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG "
    "QAR RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD "
    "TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG"
).replace(" ", "|")
SIGNS = "(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?[$]|[€£¥￥₹₽₩₪₫₺₴₦₱฿₡₸円元]|zł|Kč|Ft|lei|[Kk]r[.]?|S?Fr[.]?|Rs[.]?|Rp|RM|^R"
CURRENCY = f"{CODES}|{SIGNS}"
SAME_AS = {
    "€": "EUR",
    "£": "GBP",
    "$": "USD",
    "US$": "USD",
    "¥": "JPY",
    "円": "JPY",
    "₹": "INR",
    "R$": "BRL",
    "zł": "PLN",
}
SIDES = {"credit": "(?:CR|Cr|cr|C)[.]?", "debit": "(?:DR|Dr|dr|DB|D)[.]?"}
EITHER_SIDE = "|".join(SIDES.values())
SPACE, DASH = "[ \u00a0\u202f]", "[\u2013\u2014\u2212-]"
THIN_SPACES = "\u2007\u2009\u200a"
BLANKS = f"[\\s\u00a0\u202f{THIN_SPACES}]+"
ONE_NUMBER = f"[^0-9]*[0-9][0-9.,{GAPS}{THIN_SPACES}]*[^0-9]*"
TIDIED = (
    (f"[{THIN_SPACES}]", " "),
    ("[\u2013\u2212\u25b2\u25b3]", "-"),
    (f"{SPACE}*-{SPACE}*", "-"),
    (f"[(]{SPACE}+", "("),
    (f"[+]{SPACE}+", "+"),
    (f"{SPACE}+[)]", ")"),
    (f",{DASH}{{1,2}}$", ",00"),
    (f"[.]{DASH}{{1,2}}$", ".00"),
)


def bare(text: str, negative: str | None) -> str:
    """Gives SQL for an amount as a number is written. Any other text stays as it is, or stays no number."""
    number = without(without(trimmed(text), CURRENCY), f"^{BLANKS}|{BLANKS}$")
    if negative:
        sign = f"case when {matches(number, f'.*[0-9 ]{SIDES[negative]}')} then '-' else '' end"
        number = f"({sign} || {without(number, f'{SPACE}*(?:{EITHER_SIDE})$')})"
    for pattern, tidy in TIDIED:
        number = f"regexp_replace({number}, {literal(pattern)}, {literal(tidy)}, 'g')"
    zero = f"(?:{CURRENCY}){SPACE}*{DASH}|{DASH}{SPACE}*(?:{CURRENCY})"
    cases = f"when {matches(text, ONE_NUMBER)} then {number} when {matches(trimmed(text), zero)} then '0'"
    return f"case {cases} else {text} end"


def currency_of(text: str) -> str:
    """Gives SQL for an amount's currency, or NULL. A code goes before a sign, as in `$5 CAD`."""
    code, sign = (f"nullif(regexp_extract({trimmed(text)}, {literal(f'({one})')}, 1), '')" for one in (CODES, SIGNS))
    named = " ".join(f"when {literal(one)} then {literal(name)}" for one, name in SAME_AS.items())
    return f"coalesce({code}, case {sign} {named} else {sign} end)"
