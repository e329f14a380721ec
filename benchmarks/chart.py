"""The main table as a bar chart."""

import math
from html import escape

_LABELS, _ROW, _OCTAVE, _LOWEST, _HIGHEST = 390, 22, 52, -2, 5


def svg(rows):
    """Bars start from a ratio of 1, on a logarithmic scale."""
    width, height = _LABELS + (_HIGHEST - _LOWEST) * _OCTAVE + 60, (len(rows) + 3) * _ROW

    def place(ratio):
        return round(_LABELS + (min(max(math.log2(ratio), _LOWEST), _HIGHEST) - _LOWEST) * _OCTAVE)

    def text(x, y, content, anchor):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'

    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    parts.append(text(width - 10, height - 6, "peer's time ÷ pirx's", "end"))
    for ratio in (2.0**power for power in range(_LOWEST + 1, _HIGHEST + 1)):
        parts.append(f'<path d="M{place(ratio)} {_ROW}V{height - 2 * _ROW}" stroke="#ddd"/>')
        parts.append(text(place(ratio), 15, f"{ratio:g}", "middle"))
    for index, row in enumerate(rows, 1):
        (left, right), top = sorted((place(1), place(row.ratio))), index * _ROW
        colour = "#2a6fb0" if row.ratio >= 1 else "#d9822b"
        parts.append(text(_LABELS + 20, top + 15, f"{row.work} ({row.peer.split(',')[0]})", "end"))
        parts.append(f'<rect x="{left}" y="{top + 4}" width="{right - left}" height="14" fill="{colour}"/>')
        parts.append(text(right + 6, top + 15, f"{row.ratio:.2f}", "start"))
    style = 'font-family="sans-serif" font-size="12"'
    body = "\n".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {style}>\n{body}\n</svg>\n'
