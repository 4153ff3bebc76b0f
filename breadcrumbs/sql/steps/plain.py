"""Writes a model's SQL as it would run if its inputs had no hidden columns, except for those that it names."""

import re
from collections.abc import Iterator

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps.edits import Edit, edited
from breadcrumbs.sql.steps.query import Mention, Query
from breadcrumbs.sql.steps.render import to_sql
from breadcrumbs.sql.steps.spelling import quote, relation_name


def plain_sql(query: Query) -> str:
    """Gives the model's own text wherever that is enough, with each table narrowed to the columns that `*` gives."""
    if query.output and query.must_render:
        return to_sql(query.output, query.dialect)
    if query.plain:
        return query.plain
    edits = [*(edit for mention in query.mentions for edit in _narrowed(query, mention)), *_star_exclusions(query)]
    if query.opaque and edits:
        from breadcrumbs.sql.steps.binding.column_names import kept_names
        from breadcrumbs.sql.steps.binding.mentions import schema_qualifiers

        # A narrowed table is a subquery, which has no schema.
        narrowed = [mention for mention in query.mentions if mention.table.hidden and not mention.aliased]
        edits += [(start, end, "") for start, end in schema_qualifiers(query.sql, query.dialect, narrowed)]
        edits += list(kept_names(query.sql, query.dialect, edits))
    return edited(query.sql, edits)


def named_hidden(query: Query, mention: Mention) -> list[str]:
    """Lists the table's hidden columns that opaque SQL seems to name."""
    if query.output:
        return []
    from breadcrumbs.sql.steps.binding.mentions import words

    named = words(query.sql, query.dialect)
    return [name for name in mention.table.hidden if name.lower() in named] + _named_system_columns(query, mention)


def _named_system_columns(query: Query, mention: Mention) -> list[str]:
    from breadcrumbs.sql.steps.binding.mentions import is_unqualified, qualifies, takes_whole_rows, words

    sql, rules, table = query.sql, dialect_named(query.dialect), mention.table
    named = ({rules.row_id or ""} | rules.other_system_columns) & words(sql, rules.name)
    named -= {column.name.lower() for column in table.columns}
    if not (named and table.hidden):
        return []
    if not rules.other_system_columns:
        return [name for name in named if len(query.mentions) == 1 or qualifies(sql, rules.name, mention, name)]

    def is_read(name: str) -> bool:
        # A bare `xmin` may well be the user's own. Once one table offers it, all must, or it would mean an outer one's.
        is_system = name == rules.row_id or any(qualifies(sql, rules.name, other, name) for other in query.mentions)
        return qualifies(sql, rules.name, mention, name) or (is_system and is_unqualified(sql, rules.name, name))

    if takes_whole_rows(sql, rules.name, query.mentions):
        return []  # the engine then refuses the name, which is better than other rows
    return sorted(filter(is_read, named))


def _narrowed(query: Query, mention: Mention) -> list[Edit]:
    table, dialect = mention.table, query.dialect
    source = relation_name(dialect, table.relation) + mention.version
    if not table.hidden:
        return [(mention.start, mention.end, source)]
    items = [quote(dialect, column.name) for column in table.columns]
    for name in named_hidden(query, mention):
        # A capsule that is only passed on is blanked, so that it cannot split a group.
        looked_into = re.search(rf"\b{re.escape(name)}[\"`]?\s*[.\[]", query.sql, re.IGNORECASE)
        blank = name == table.capsule and not looked_into
        items.append(f"null as {quote(dialect, name)}" if blank else quote(dialect, name))
    opening = f"(select {', '.join(items)} from {source}"
    alias = "" if mention.aliased else f" as {quote(dialect, table.relation.name)}"
    if re.search(r"\btable\s", query.sql, re.IGNORECASE):
        from breadcrumbs.sql.steps.binding.mentions import table_queries

        if (start := table_queries(query.sql, query.dialect).get(mention.start)) is not None:  # it takes only a name
            return [(start, mention.end, f"select * from {opening}){alias}")]
    if not dialect_named(dialect).samples_subqueries and "tablesample" in query.sql.lower():
        from breadcrumbs.sql.steps.binding.mentions import sample_after

        if sample := sample_after(query.sql, dialect, mention):  # the alias moves, as a sample may name tables too
            start, end = sample
            return [(mention.start, start, f"{opening} "), (end, end, f"){alias}{query.sql[mention.end : start]}")]
    return [(mention.start, mention.end, f"{opening}){alias}")]


def _star_exclusions(query: Query) -> Iterator[Edit]:
    """Yields edits that keep a hidden column out of `*`, where opaque SQL needs that column by name."""
    kept = {mention: names for mention in query.mentions if (names := named_hidden(query, mention))}
    if not kept:
        return
    from breadcrumbs.sql.steps.binding.mentions import stars_over

    keyword = dialect_named(query.dialect).star_exclusion
    for end, mentions in stars_over(query.sql, query.dialect, list(kept)):
        left_out = dict.fromkeys(quote(query.dialect, name) for mention in mentions for name in kept[mention])
        yield end, end, f" {keyword} ({', '.join(left_out)})"
