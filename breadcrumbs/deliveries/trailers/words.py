"""Lists the words that make a row worth a look as a trailer. Its shape and its arithmetic decide whether it is one."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TOTALS = _words(
    "total totals subtotal subtotals grandtotal sum summe gesamt gesamtsumme gesamtergebnis gesamtbetrag insgesamt "
    "zwischensumme endsumme totaal subtotaal eindtotaal totale totali totaux totales totalt somme soma suma summa "
    "razem celkem yhteensä összesen toplam итого всего 合計 合计 总计 總計 総計 小計 小计 합계 المجموع"
)
COUNTS = _words("trailer trl trlr records rows lines count items entries recordcount rowcount anzahl")
ENDS = _words("footer eof end ende endoffile")
FILLERS = _words(
    "grand sub of file report data all amount amounts general général geral for the number no affected selected "
    "control batch overall statement period record row line item transactions in der datei sous"
)
RECORD_TYPES = _words("t tr z 9 99 999")  # where a file's first field says what kind of row it is
REMARKS = _words("generated exported created printed prepared copyright confidential source note page")
BALANCES = _words("balance saldo solde kontostand endsaldo")

TOTAL_WORD = f"(?i)(?:^|[^a-z])(?:{'|'.join(sorted(TOTALS))})(?:[^a-z]|$)"
