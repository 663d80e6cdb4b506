"""A line chart as SVG. It holds numbers only, so it is safe to embed."""

from collections.abc import Sequence


def line_svg(points: Sequence[tuple[float, float]]) -> str:
    """From zero up."""
    right, top = max(x for x, _ in points) or 1, max(y for _, y in points) or 1
    shown = points[:: max(1, len(points) // 400)]
    line = " ".join(f"{50 + 540 * x / right:.1f},{220 - 200 * y / top:.1f}" for x, y in [*shown, points[-1]])
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="610" height="250" font-family="sans-serif" font-size="12">'
        '<rect width="610" height="250" fill="white"/><path d="M50 15V220H595" fill="none" stroke="gray"/>'
        f'<polyline points="{line}" fill="none" stroke="#4f43dd" stroke-width="2" stroke-linecap="round"/>'
        f'<g text-anchor="end"><text x="44" y="24">{top:.3g}</text><text x="44" y="224">0</text>'
        f'<text x="595" y="238">step {right:g}</text><text x="595" y="24">last {points[-1][1]:.4g}</text></g></svg>'
    )
