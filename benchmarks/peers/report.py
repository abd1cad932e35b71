"""One run's results as Markdown tables and a plot. Each figure is a median over the rounds."""

from statistics import median

from matplotlib.figure import Figure

from benchmarks.peers.distance import ROUND_TRIP_MS
from remit.infra.roles import ROLES

_OWN, _OTHER = "#1f5fa8", "#9aa3ad"


def tables(results):
    systems = results["systems"]
    speed = [
        ["", "Survives", "In flight", "Writes a second", "One write when idle, ms"],
        *(
            [s["name"], s["survives"], s["in_flight"], spread(_rates(s), 0), spread(_idle(s), 1)]
            for s in systems
        ),
        *([name, f"absent: {why}", "", "", ""] for name, why in results["absent"].items()),
    ]
    cost = [["", "CPU ms a write", "Memory, MB", "Of which (CPU ms, MB)"], *map(_cost, systems)]
    lines = [*table(speed), "", *table(list(_latencies(systems))), "", *table(cost), ""]
    lines += [*_ratios(systems), _distance(results["distant"])]
    lines += [_at_peak(systems[0]), _storage(systems[0])]
    return "\n".join(lines) + "\n"


def _figures(system, test, name):
    return [run[test][name] for run in system["runs"]]


def _rates(system):
    return _figures(system, "peak", "calls_per_s")


def _idle(system):
    return _figures(system, "idle", "call_p50_ms")


def spread(values, digits):
    middle, least, most = (f"{pick(values):,.{digits}f}" for pick in (median, min, max))
    return f"{middle} ({least} to {most})"


def _cost(system):
    rounds = _figures(system, "peak", "parts")
    parts = {
        part: [
            median(each[part][of] for each in rounds) for of in ("cpu_ms_per_write", "memory_mb")
        ]
        for part in rounds[0]
    }
    cpu_ms, memory_mb = map(sum, zip(*parts.values(), strict=True))
    shares = "; ".join(f"{part} {ms:.2f}, {mb:.0f}" for part, (ms, mb) in parts.items())
    return [system["name"], f"{cpu_ms:.2f}", f"{memory_mb:,.0f}", shares]


def _ratios(systems):
    own, *others = systems
    for other in others:
        if other["survives"] == own["survives"]:
            rate, wait = (median(of(own)) / median(of(other)) for of in (_rates, _idle))
            yield (
                f"- {own['name']} makes {rate:.2f} times the writes of {other['name']}, "
                f"and one write takes {wait:.1f} times as long."
            )


_LOADS = {
    "Idle, back to back": "idle",
    "Idle, 2 s apart": "apart",
    "32 sessions": "moderate",
    "Half of Remit's peak": "half",
}


def _latencies(systems):
    compared = [system for system in systems if "half" in system["runs"][0]]
    columns = [(system, centile) for system in compared for centile in (50, 99)]
    yield ["One write, ms", *(f"{system['name']}, p{n}" for system, n in columns), "Medians' ratio"]
    for title, load in _LOADS.items():
        figures = [_figures(system, load, f"call_p{n}_ms") for system, n in columns]
        ratio = f"{median(figures[0]) / median(figures[2]):.1f}" if len(compared) > 1 else ""
        yield [title, *(spread(each, 1) for each in figures), ratio]


def _distance(distant):
    plain, checked = (distant[name]["call_p50_ms"] for name in ("plain", "checked"))
    return (
        f"- With {ROUND_TRIP_MS} ms to the broker, a write takes {plain:.0f} ms "
        f"({plain / ROUND_TRIP_MS:.1f} round trips), and with facts and a limit {checked:.0f} ms "
        f"({checked / ROUND_TRIP_MS:.1f})."
    )


def _at_peak(system):
    level = spread(_figures(system, "peak", "views_level_after_s"), 1)
    largest = max(
        used["largest_process_mb"]
        for parts in _figures(system, "peak", "parts")
        for part, used in parts.items()
        if part in ROLES
    )
    return f"- At its peak, its largest role takes {largest} MB; views are level {level} s after."


def _storage(system):
    rounds = _figures(system, "peak", "bytes_per_write")
    sizes = (f"{place} {median(each[place] for each in rounds):,.0f}" for place in rounds[0])
    return f"- Bytes that {system['name']} stores for a write: {'; '.join(sizes)}."


def table(rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        cells = (str(cell).ljust(width) for cell, width in zip(row, widths, strict=True))
        yield f"| {' | '.join(cells)} |"


def plot(results, path):
    systems = results["systems"][::-1]
    names = [f"{system['name']}\nsurvives {system['survives']}" for system in systems]
    colours = [_OWN if name.startswith("Remit") else _OTHER for name in names]
    figure = Figure(figsize=(9, 1 + 0.55 * len(systems)), layout="constrained")
    panels = {
        "Writes a second (more is better)": (_rates, "{:,.0f}"),
        "One write when idle, ms (less is better)": (_idle, "{:.1f}"),
    }
    for axes, title in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        figures, form = panels[title]
        rounds = list(map(figures, systems))
        below = [median(each) - min(each) for each in rounds]
        above = [max(each) - median(each) for each in rounds]
        bars = axes.barh(names, list(map(median, rounds)), xerr=[below, above], color=colours)
        axes.bar_label(bars, [form.format(median(each)) for each in rounds], padding=4)
        axes.set_title(title, loc="left", fontsize=11)
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
