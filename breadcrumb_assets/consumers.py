"""Shows metrics, marts, reports and consumers as assets downstream of the models. Nothing materializes them."""

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumbs.lineage.consumers import Consumer, consumers_of, plain_key, reader_id, readers


def consumer_specs(keys: Keys) -> list[dg.AssetSpec]:
    specs, uses = [], []
    for reader in readers(keys.manifest):
        deps = [key for parent in reader.entry["depends_on"]["nodes"] for key in _keys_of(keys, parent)]
        deps += [_key(keys, f"mart:{name}") for name in reader.uses.marts]
        description = reader.entry.get("description") or reader.entry.get("label") or reader.name
        specs.append(
            dg.AssetSpec(
                _key(keys, reader.id),
                deps=set(deps),
                group_name=f"{reader.type}s",
                kinds={reader.type},
                description=description,
            )
        )
        uses += [(consumer, _key(keys, reader.id)) for consumer in reader.uses.consumers]
    for node in keys.manifest.built:
        uses += [(consumer, keys.by_id[node.id]) for consumer in consumers_of(node.options, node.name)]
    people: dict[dg.AssetKey, list[tuple[Consumer, dg.AssetKey]]] = {}
    for consumer, used in uses:
        people.setdefault(_key(keys, f"consumer:{consumer.name}"), []).append((consumer, used))
    for key, used_by_one in people.items():
        cases = "; ".join(dict.fromkeys(consumer.use_case for consumer, _ in used_by_one if consumer.use_case))
        description = f"{used_by_one[0][0].name}. {cases}"
        specs.append(
            dg.AssetSpec(
                key,
                deps={used for _, used in used_by_one},
                group_name="consumers",
                kinds={"consumer"},
                description=description,
            )
        )
    return specs if keys.ids >= {node.id for node in keys.manifest.built} else _downstream(keys, specs)


def _downstream(keys: Keys, specs: list[dg.AssetSpec]) -> list[dg.AssetSpec]:
    """Picks those that read a selected node, directly or not."""
    reached = {keys.by_id[key] for key in keys.ids}
    while more := {spec.key for spec in specs if any(dep.asset_key in reached for dep in spec.deps)} - reached:
        reached |= more
    return [spec for spec in specs if spec.key in reached]


def _key(keys: Keys, graph_id: str) -> dg.AssetKey:
    """Gives a key whose prefix is in the singular, since `marts` and `reports` are common names of schemas."""
    kind, _, name = graph_id.partition(":")
    return keys.prefixed([kind, plain_key(name)])


def _keys_of(keys: Keys, dbt_id: str) -> list[dg.AssetKey]:
    manifest = keys.manifest
    if graph_id := reader_id(dbt_id):
        return [_key(keys, graph_id)]
    if dbt_id in keys.by_id:
        return [keys.by_id[dbt_id]]
    between = manifest.data.get("semantic_models", {}).get(dbt_id)
    parents = between["depends_on"]["nodes"] if between else manifest.nodes[dbt_id].parents
    return [key for parent in parents for key in _keys_of(keys, parent)]
