"""What an explanation shows, and where it admits that it cannot be sure."""

import json

import pytest

from breadcrumbs.errors import Rebuilt, UsageError
from breadcrumbs.sql.analysis.column_edges import column_edges
from breadcrumbs.util.jsontext import to_json
from tests.explain.stage import Stage, cell_set, whole_graph


@pytest.fixture(scope="module")
def stage():
    return Stage()


def root(answer):
    return answer["graph"]["nodes"][0]


def kinds(answer):
    return sorted(node["kind"] for node in answer["graph"]["nodes"])


def cells(answer):
    return sorted((cell["dataset"], *cell["key"].values(), cell["column"]) for cell in answer["source_cells"]["page"])


def test_a_calculation_shows_its_operands_and_result(stage):
    answer = stage.explain("select id, amount * qty as total from orders where status = 'paid'", "total", "id = 10")
    assert (root(answer)["expression"], root(answer)["equation"]) == ("amount * qty", "10.00 * 2 = 20.00")
    assert cells(answer) == [("orders", 10, "amount"), ("orders", 10, "qty")]
    assert root(answer)["context"] == [
        {"model": "m", "step": "filter", "expression": "status = 'paid'", "values": {"status": "paid"}}
    ]
    assert (answer["value"], answer["complete"]) == (20, True)


@pytest.mark.parametrize(
    ("value", "expected"),
    [("amount", ["source"]), ("amount * 1", ["calculation", "source"]), ("amount + amount", ["calculation", "source"])],
)
def test_passing_on_adds_no_node_and_a_cell_used_twice_appears_once(stage, value, expected):
    stage.model("staged", "with o as (select id, amount as amount from orders) select * from o")
    answer = stage.explain(f"select id, {value} as x from staged", "x", "id = 10")
    assert (kinds(answer), answer["source_cells"]["count"]) == (expected, 1)


def test_a_choice_is_made_by_the_conditions_it_tried_and_the_branch_it_took(stage):
    sql = "select id, case when qty > 1 then amount when status = 'open' then 0 else customer_id end as x from orders"
    assert [column for *_, column in cells(stage.explain(sql, "x", "id = 10"))] == ["amount", "qty"]
    assert [column for *_, column in cells(stage.explain(sql, "x", "id = 12"))] == ["qty", "status"]


def test_equal_values_from_different_rows_stay_distinct(stage):
    stage.model("amounts", "select amount from orders where customer_id = 1")
    answer = stage.explain("select sum(amount) as total, avg(amount) as mean from amounts", "total")
    assert (root(answer)["equation"], kinds(answer)) == ("10.00 + 10.00 = 20.00", ["aggregate", "source", "source"])
    with stage.open("m", "mean") as explanation:
        assert root(explanation.answer())["equation"] == "(10.00 + 10.00) / 2 = 10.0"


def test_a_large_sum_shows_its_exact_count_and_a_labelled_page():
    stage = Stage("create table t as select range as id, range % 3 as x from range(1000)")
    stage.model("xs", "select x from t")
    answer = stage.explain("select sum(x) as total from xs", "total")
    assert root(answer)["inputs"] == {"count": 1000, "offset": 0, "shown": 5, "label": "rows 1 to 5 of 1,000"}
    assert (root(answer)["equation"], answer["source_cells"]["count"], len(answer["source_cells"]["page"])) == (
        None,
        1000,
        5,
    )
    with stage.open("m", "total") as explanation:
        pages = [explanation.expand("", offset)["nodes"][1:] for offset in (0, 5, 332, 998)]
        assert len({node["source"]["sk"] for page in pages for node in page}) == 17
        assert [cell["key"]["id"] for cell in explanation.cells(offset=998)["page"]] == [998, 999]
        with pytest.raises(UsageError, match="no node"):
            explanation.expand("1000")


def test_the_budget_stops_the_graph_but_not_the_count(stage):
    stage.model("totals", "select status, sum(qty) as n from orders group by 1")
    stage.model("m", "select sum(n) as n from totals")
    with stage.open("m", "n") as explanation:
        answer = explanation.answer(budget=0)
        waiting = [node for node in answer["graph"]["nodes"] if not node["expanded"]]
        assert (len(waiting), answer["source_cells"]["count"]) == (3, 5)
    with stage.open("m", "n") as explanation:
        further = explanation.expand(waiting[0]["path"])
        assert further["root"] == waiting[0]["id"]
        assert further["nodes"][1]["kind"] == "source"


def test_an_unmatched_outer_join_invents_no_cell(stage):
    answer = stage.explain("select id, k.name from customer left join country k on code = country", "name", "id = 3")
    assert (kinds(answer), answer["source_cells"]["count"], answer["complete"]) == (["no_match"], 0, True)


def test_min_lists_its_ties_first_and_then_the_rest_of_the_group(stage):
    answer = stage.explain("select min(qty) as least from orders", "least")
    assert [edge["role"] for edge in answer["graph"]["edges"]] == ["value", "value", "context", "context", "context"]
    assert cells(answer) == [("orders", 12, "qty"), ("orders", 15, "qty")]


def test_a_distinct_count_lists_values_and_then_their_cells(stage):
    answer = stage.explain("select count(distinct k) as n from web", "n")
    groups = [(node["value"], node["inputs"]["count"]) for node in answer["graph"]["nodes"] if node["kind"] == "group"]
    assert (groups, root(answer)["inputs"]["label"]) == ([(1, 3), (2, 1), (3, 1)], "all 3 different values")


def test_counting_rows_names_rows_and_no_cells(stage):
    answer = stage.explain("select count(*) as n from customer c left join country on code = country where id < 4", "n")
    assert (answer["source_cells"]["count"], answer["source_rows"]["count"], root(answer)["inputs"]["count"]) == (
        0,
        5,
        3,
    )


def test_the_right_of_except_is_context(stage):
    stage.model("m", "select k from web except all select k from shop")
    with stage.open(
        "m", "k", **next(c for c in stage.row_choices("m") if json.loads(c["row"])["k"] == "1")
    ) as explanation:
        answer = explanation.answer()
    sides = {node["id"]: node["model"] for node in answer["graph"]["nodes"]}
    assert [(sides[e["from"]], e["role"]) for e in answer["graph"]["edges"]] == [
        *[("web", "value")] * 3,
        ("shop", "context"),
    ]


def test_a_struct_member_and_an_ordered_pick_come_from_one_cell(stage):
    built = "select id, s.post from (select id, {'town': name, 'post': country} as s from customer)"
    assert cells(stage.explain(built, "post", "id = 2")) == [("customer", 2, "country")]
    picks = "select arg_max(id, day) as latest, first(amount order by day) as opening from orders where status = 'paid'"
    assert cells(stage.explain(picks, "latest")) == [("orders", 11, "day"), ("orders", 11, "id")]
    assert cells(stage.explain(picks, "opening")) == [("orders", 10, "amount")]


def test_equal_rows_of_a_source_without_a_key_are_counted_apart():
    stage = Stage(keyless={"web"})
    answer = stage.explain("select sum(v) + (select max(v) from web) as x from web where k = 1", "x")
    assert [cell["copy"] for cell in answer["source_cells"]["page"]] == [0, 1, 2]
    stage.model("m", "select v from web where k = 1")
    found = []
    for choice in stage.row_choices("m"):
        with stage.open("m", "v", **choice) as explanation:
            found += [cell["copy"] for cell in explanation.answer()["source_cells"]["page"]]
    assert found == [0, 1, 2]


@pytest.mark.parametrize(
    ("sql", "where", "step", "reason"),
    [
        ("select id, qty * random() as x from orders", "id = 10", "x", "random()"),
        (
            "select sum(qty) as x from orders where day < current_date",
            None,
            "filter:day < current_date",
            "current_date",
        ),
        (
            "with recursive r(x) as (select 1 union select x + 1 from r where x < 2) from r",
            "x = 1",
            "the whole model",
            "recursive",
        ),
        ("select v as x from web where k = 1 order by k limit 1", None, "limit:1 by=k", "tied"),
        ("select sum(v) as x from (select * from web order by k limit 2)", None, "limit:2 by=k", "tied"),
        (
            "select k, v as x from web qualify row_number() over (partition by k order by v) = 1",
            "k = 1",
            "window:row_",
            "tied",
        ),
        ("select id, lag(amount) over (order by status) as x from orders", "id = 11", "window:lag", "tied"),
        ("select distinct on (k) k, v as x from web", "k = 1", "first:per=k", "tied"),
        (
            "select sum(v) as x from (select v, random() as r from web union all select 1, 0) where r < 2",
            None,
            "filter:r < 2",
            "random()",
        ),
        (
            "select sum(v) as x from web join (select distinct k from shop where random() < 2) using (k)",
            None,
            "filter:random",
            "random()",
        ),
        ("select any_value(amount) as x from orders", None, "any_value(amount)", "several rows"),
    ],
)
def test_what_cannot_be_claimed_names_its_step(stage, sql, where, step, reason):
    answer = stage.explain(sql, "x", where)
    assert not answer["complete"]
    assert any(gap["step"].startswith(step) and reason in gap["reason"] for gap in answer["gaps"]), answer["gaps"]


def test_a_volatile_column_or_a_float_total_does_not_spoil_the_others(stage):
    stage.model("loaded", "select id, qty, now() as at_, sum(amount / 3.0::double) over () as f from orders")
    answer = stage.explain("select sum(qty) as n from loaded where f > 0", "n")
    assert (answer["complete"], answer["source_cells"]["count"]) == (True, 5)


@pytest.mark.parametrize(
    "tampered", ["m set total = 1", "lines set x = 99 where id = 10", "orders set qty = 9 where id = 11"]
)
def test_a_stored_value_that_its_sql_does_not_give_is_reported(tampered):
    stage = Stage()
    stage.model("lines", "select id, amount * qty as x from orders")
    stage.model("m", "select sum(x) as total from lines")
    stage.db.execute(f"update {tampered}")
    with stage.open("m", "total") as explanation:
        answer = explanation.answer(budget=0)
    assert not answer["complete"]
    assert any(gap["differs"] for gap in answer["gaps"])


def test_personal_data_can_be_masked(stage):
    sql = "select id, length(lower(email)) + id as n from customer where email <> 'bo@y.se'"
    assert "ann@x.no" in to_json(stage.explain(sql, "n", "id = 1"))
    answer = stage.explain(sql, "n", "id = 1", mask_pii=True)
    assert "@x.no" not in to_json(answer)
    assert "@y.se" not in to_json(answer)
    assert [cell["value"] for cell in answer["source_cells"]["page"]] == [1, "***"]


@pytest.mark.parametrize(
    ("column", "where", "message"),
    [
        ("qty", "id = 99", "matches no row"),
        ("qty", "status = 'paid'", "matches 3 rows"),
        ("qty", None, "matches 6 rows"),
        ("qty", "nope = 1", "cannot be run"),
        ("qty", "true)) as m; select * from (select * from orders where (true", "one predicate"),
        ("quty", "id = 10", "Did you mean qty"),
    ],
)
def test_a_wrong_choice_of_cell_is_named(stage, column, where, message):
    with pytest.raises(UsageError, match=message):
        stage.explain("select * from orders", column, where)


def test_a_row_is_named_by_its_values_and_never_by_its_place(stage):
    stage.model("m", "select id, amount from orders order by id")
    first = next(stage.row_choices("m"))
    stage.model("m", "select id, amount from orders order by id desc")
    with stage.open("m", "amount", **first) as explanation:
        assert whole_graph(explanation)[1] == cell_set(explanation.cells()["page"]) == {("orders", 0, "amount")}
    stage.model("m", "select id, amount + 1 as amount from orders")
    with pytest.raises(Rebuilt):
        stage.open("m", "amount", **first)
    with pytest.raises(UsageError, match="not a row"):
        stage.open("m", "amount", row='{"#": "x", "1) or (1": "1"}')


def test_no_temporary_table_is_left(stage):
    stage.explain("select sum(qty) as n from orders", "n")
    assert stage.db.execute("select table_name from duckdb_tables() where temporary").fetchall() == []


def test_an_aggregate_that_reads_the_enclosing_row_cites_it_once(stage):
    sql = "select k, (select sum(o.qty * s.v) from orders o where o.customer_id = s.k) as n from shop s"
    answer = stage.explain(sql, "n", "k = 1")
    assert (answer["value"], answer["complete"]) == (40, True)
    assert cells(answer) == [("orders", 10, "qty"), ("orders", 11, "qty"), ("shop", 1, "v")]


@pytest.mark.parametrize(
    "call", ["count(distinct 1)", "count(distinct (1, 2))", "min(1)", "first(1)", "string_agg(distinct 'a', ',')"]
)
def test_an_aggregate_of_a_constant_cites_no_cell(stage, call):
    answer = stage.explain(f"select {call} as n from country where code = 'NO'", "n")
    assert (answer["complete"], cells(answer)) == (True, [])


@pytest.mark.parametrize(
    "sql",
    [
        "select id, unnest({'a': qty, 'b': amount}) from orders",
        "select id, unnest(s) from (select id, {'a': qty, 'b': amount} as s from orders)",
        "select id, s.* from (select id, struct_pack(a := qty, b := amount) as s from orders)",
        "select id, s.a from (select id, unnest([{'a': qty, 'b': amount}]) as s from orders)",
        "select id, unnest(s) from orders, unnest([{'a': qty, 'b': amount}, {'a': customer_id, 'b': 0}]) t(s)",
        "select id, s.x.a from (select id, [{'x': {'a': qty, 'b': amount}}] as l from orders), unnest(l) u(s)",
    ],
)
def test_a_member_of_an_unnested_struct_cites_its_own_inputs(stage, sql):
    answer = stage.explain(sql, "a", "id = 10 and a = 2")
    assert (answer["complete"], cells(answer)) == (True, [("orders", 10, "qty")])
    assert "amount" not in {edge.column for edge in column_edges(stage.parse(sql)).of("a")}


@pytest.mark.parametrize(
    ("one", "other"),
    [("0.0::double", "'-0.0'::double"), ("interval 1 month", "interval 30 days"), ("'a' collate nocase", "'A'")],
)
def test_a_row_is_not_taken_for_one_with_an_equal_value(stage, one, other):
    stage.model("pair", f"select if(id = 10, {one}, {other}) as x from orders where id in (10, 11)")
    chosen = f"md5(x::varchar) = md5(({other})::varchar)"
    with stage.open("pair", "x", chosen) as explanation:
        single = explanation.answer()
    total = stage.explain(f"select count(x) as n from pair where {chosen}", "n")
    for answer in (single, total):
        assert (answer["complete"], cells(answer)) == (True, [("orders", 11, "id")])


@pytest.mark.parametrize("token", ["", "{", "7", '"#"', '["#"]', "null", "{}", '{"#": "x", "#keyed": "y"}'])
def test_a_token_of_another_shape_is_refused(stage, token):
    stage.model("m", "select 1 as id")
    with pytest.raises(UsageError, match="not a row of m"):
        stage.open("m", "id", row=token)
