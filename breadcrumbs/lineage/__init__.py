"""Column lineage, from a source field to the people who depend on it: the graph, its walks, the gate, OpenLineage."""
