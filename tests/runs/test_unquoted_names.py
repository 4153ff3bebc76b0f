from breadcrumbs.state.catalog.code import PORTABLE


def test_a_model_has_the_same_code_in_a_replay_where_dbt_quotes_no_names(shop, monkeypatch):
    shop.source("item", {"k": "integer"}, ["k"])
    shop.load("item", 1, "k\n1\n")
    with monkeypatch.context() as patched:
        patched.setattr(shop.warehouse, "name", lambda relation: relation.label)
        shop.model("copied", "select k from {item}")
        current, replayed = shop.run()["copied"], shop.run(schema="earlier")["copied"]
    assert current.sql != replayed.sql
    assert (current.code_hash, current.code[PORTABLE]) == (replayed.code_hash, replayed.code[PORTABLE])
