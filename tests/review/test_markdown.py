"""The comment for a pull request, from a result that is made by hand."""

import datetime as dt
from decimal import Decimal

from markdown_it import MarkdownIt

from breadcrumbs.audit.columns import ColumnDifference
from breadcrumbs.lineage.blast import Notice
from breadcrumbs.review.markdown import markdown
from breadcrumbs.review.result import FailingTest, ModelReview, MovedRow, MovedValue, Review

ODD = "a|b <img src=x> [c](d) `e` **f** $g$ @team\n# h"


def review(text, count):
    column = ColumnDifference(text, 1, Decimal("1000.00"), Decimal("1500.00"), "decimal(9,2)", "decimal(9,2)")
    moved = [MovedRow("changed", {text: text}, [MovedValue(text, text, None, None)] * count)]
    models = [
        ModelReview(f"{text}{n}", "different", 0, 1, 0, [column] * count, n % 2, text, moved=moved)
        for n in range(count)
    ]
    people, tests = [Notice(text, "", "consumer", [text])] * count, [FailingTest(text, [text], "fail", 1)] * count
    where = text[:50], "0" * 40, text[:50], dt.date(2025, 9, 30), []
    return Review(False, *where, models, tests, [text] * count, people, [], [text] * count, [])


def test_users_text_is_shown_as_it_is():
    page = MarkdownIt("commonmark").enable("table").render(markdown(review(ODD, 1)))
    assert page.startswith("<h2>Numbers move in 1 model.") and "<td>+500.00</td>\n<td>+50.00</td>" in page
    assert not any(made in page for made in ("<img", "<a ", "<code>", "<strong>", "<h1>", "@team"))
    assert "<td>a|b &lt;img src=x&gt; [c](d) `e` **f** $g$ @\N{WORD JOINER}team # h</td>" in page


def test_a_large_review_fits_and_keeps_its_verdict_and_its_people():
    text = markdown(review("€_" * 400, 40))
    assert len(text.encode()) < 65_536 and text.startswith("## Numbers move in 40 models.")
    assert "more models do not fit here" in text and "### People to tell\n\n- €" in text
