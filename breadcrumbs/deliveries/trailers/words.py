"""Lists the words that make a row worth a look as a trailer. Its shape and its arithmetic decide whether it is one."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TOTALS = _words(
    "total totals subtotal subtotals grandtotal sum summe gesamt gesamtsumme gesamtergebnis gesamtbetrag insgesamt "
    "zwischensumme endsumme totaal subtotaal eindtotaal totale totali totaux totales totalt somme soma suma summa "
    "\u03c3 razem celkem yhteensä összesen toplam итого всего 合計 合计 总计 總計 総計 小計 小计 합계 المجموع"
)
# These are a total's label only where the arithmetic agrees, and even then they may be a record's name.
WHOLES = _words(
    "all overall net combined aggregate together consolidated cumulative result tot ttl alle alles ergebnis zusammen "
    "tous tout ensemble cumul todos todas tutti alla alt kokku kopā viso ukupno skupaj spolu ogółem jumlah tổng "
    "σύνολο разом усього 計 总和 全体 总额 계 총계 الإجمالي"
)
COUNTS = _words("trailer footer trl trlr records rows lines count items entries recordcount rowcount anzahl")
ENDS = _words("eof end ende endoffile")
FILLERS = _words(
    "grand sub of file report data all amount amounts general général geral for the number no affected selected "
    "control batch overall statement period record row line item transactions in der datei sous "
    "january february march april may june july august september october november december month year day q net gross"
)
RECORD_TYPES = _words("t tr z 9 99 999")  # where a file's first field says what kind of row it is
REMARKS = _words("generated exported created printed prepared copyright confidential source note page")
NAMES = _words("total sum suma summa soma somme totale trailer")  # which a record may have, too

HOLDS_TOTAL = f"(?i:{'|'.join(sorted(TOTALS))}|trailer)"
TOTAL_WORD = f"(?:^|[^A-Za-z]){HOLDS_TOTAL}(?:[^A-Za-z]|$)"
