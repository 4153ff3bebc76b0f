"""Lays out a graph of cards from left to right, with graphlay. The browser measures the cards, and draws them."""

from typing import Annotated, Any

import graphlay
import pydantic

from breadcrumbs.declared.settings import Strict
from breadcrumbs.errors import UsageError

OPTIONS = {"direction": "leftright", "effort": "fast", "spacing": {"layer_gap": 70, "node_gap": 8, "dummy_gap": 8}}
Pixels = Annotated[float, pydantic.Field(ge=0, le=100_000)]


class Cards(Strict):
    """The sizes of a graph's cards, and the edges between them."""

    sizes: Annotated[list[tuple[Pixels, Pixels]], pydantic.Field(min_length=1, max_length=5000)]  # width and height
    edges: Annotated[list[tuple[int, int]], pydantic.Field(max_length=20_000)]  # by place in `sizes`


def lay_out(cards: Cards) -> dict[str, Any]:
    """Gives the size of the whole, and the centre of each card from its top left corner."""
    graph = graphlay.Graph()
    for width, height in cards.sizes:
        graph.node(width=max(width, 1), height=max(height, 1))
    for start, end in cards.edges:
        if unknown := [card for card in (start, end) if not 0 <= card < len(cards.sizes)]:
            raise UsageError(f"The graph cannot be drawn: no node {unknown[0]}")
        graph.edge(start, end)
    try:
        drawing = graphlay.layout(graph, options=OPTIONS)
    except graphlay.GraphlayError as error:
        raise UsageError(f"The graph cannot be drawn: {error}") from None
    low, high = drawing.bounds["min"], drawing.bounds["max"]
    centres = [(x - low["x"], y - low["y"]) for x, y in drawing.positions().values()]
    return {"width": high["x"] - low["x"], "height": high["y"] - low["y"], "centres": centres}
