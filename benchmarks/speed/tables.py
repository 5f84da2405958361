"""The tables of the speed page."""

from statistics import fmean

from benchmarks.script_tables import stored
from lightning_da.workflows.results import markdown

PEERS = ("pytorch-adapt", "skada", "PyKale")


def _cell(timed: dict | None) -> str:
    """Median milliseconds, half the interquartile range, and peak gigabytes."""
    if timed is None:
        return "–"
    low, median, high = (1000 * seconds for seconds in timed["seconds"])
    digits = 2 if median < 10 else 0
    return f"{median:,.{digits}f} ± {(high - low) / 2:,.{digits}f} ({timed['megabytes'] / 1000:.1f})"


def _median(timed: dict) -> float:
    return timed["seconds"][1]


def peers_table() -> str:
    rows, names = [], ("ours", "ours, float32", *PEERS)
    for name, row in stored("speed_cpu").items():
        if "ours, float32" in (timed := row["contestants"]):
            fastest = min(_median(timed[peer]) for peer in PEERS if peer in timed)
            ratios = [f"**{fastest / _median(timed[who]):.2f}×**" for who in names[:2]]
            rows.append([name, str(row["batch_size"]), *(_cell(timed.get(who)) for who in names), *ratios])
    return markdown(["Method, network", "Batch", *names, "Defaults", "Equal precision"], rows)


def _pairs_table(others: tuple[str, ...], ours_over_theirs: bool, header: list[str]) -> str:
    rows = []
    for name, row in stored("speed_cpu").items():
        timed = row["contestants"]
        for other in (who for who in others if who in timed and (ours_over_theirs or len(timed) == 2)):
            ratio = _median(timed["ours"]) / _median(timed[other])
            shown = f"**{ratio if ours_over_theirs else 1 / ratio:.2f}×**"
            rows.append(
                [name, _cell(timed["ours"]), f"{_cell(timed[other])}{'' if ours_over_theirs else f', {other}'}", shown]
            )
    return markdown(header, rows)


def floor_table() -> str:
    return _pairs_table(("bare loop",), True, ["Method, network", "Ours", "Bare loop", "Our time over its"])


def parts_table() -> str:
    return _pairs_table(("ImageFolder", "skada"), False, ["Part", "Ours", "Other", "Speed-up"])


def own_backbone_table() -> str:
    rows = []
    for name, row in stored("speed_cpu_without_bf16").items():
        timed = row["contestants"]
        ours, own, bare = (timed.get(who) for who in ("ours", "own backbone", "bare loop"))
        cells = ["–"] * 3
        if own is not None:
            peer = min(PEERS, key=lambda who: _median(timed[who]))
            ratios = (f"**{_median(timed[peer]) / _median(side):.2f}×**" for side in (ours, own))
            cells = [f"{_cell(timed[peer])}, {peer}", *ratios]
        rows.append([name, _cell(ours), _cell(own), *cells, f"{_median(ours) / _median(bare):.2f}×"])
    header = ["Ours", "Own backbone", "The fastest peer", "Speed-up", "With your own", "Our time over a bare loop's"]
    return markdown(["Method, network", *header], rows)


def race_table() -> str:
    rows = []
    for task, curves in stored("race").items():
        finals = {who: curve[-1][1] for who, curve in curves.items()}
        best = max(PEERS, key=finals.__getitem__)
        theirs, ours = (_seconds_to(curves[who], finals[best]) for who in (best, "ours"))
        assert theirs is not None
        reached = ["never", "–"] if ours is None else [f"{ours:.1f}", f"**{theirs / ours:.1f}×**"]
        rows.append([task, *(f"{finals[who]:.1f}" for who in (*PEERS, "ours")), f"{theirs:.1f}", *reached])
    return markdown(["Task", *PEERS, "Ours", "The best peer's seconds", "Our seconds", "Speed-up"], rows)


def _seconds_to(curve: list[list[float]], accuracy: float) -> float | None:
    return next((seconds for seconds, reached in curve if reached >= accuracy), None)


def selection_table() -> str:
    families = {name: [*sides["skada"], *sides["ours"]] for name, sides in stored("selection").items()}
    families["Mean"] = list(map(fmean, zip(*families.values(), strict=True)))
    rows = [[name, *map("{:.1f}".format, row), f"**{row[0] / row[2]:.1f}×**"] for name, row in families.items()]
    return markdown(["Family", "skada's seconds", "Its accuracy", "Our seconds", "Our accuracy", "Speed-up"], rows)


def start_table() -> str:
    seconds = stored("start")
    rows = [[name, f"{value:.2f}", f"{value / seconds['imports']:.2f}×"] for name, value in seconds.items()]
    return markdown(["From the shell", "Seconds", "Against the imports"], rows)


def steps_table() -> str:
    methods = stored("steps")["resnet18"]
    baseline, rows = methods["SourceOnly"]["seconds"], []
    for name, step in methods.items():
        # A backward pass costs about two forward ones.
        expected = (step["forward"] + 2 * step["backward"]) / 3
        passes = f"{step['forward']:g} / {step['backward']:g}"
        rows.append(
            [name, f"{1000 * step['seconds']:.0f}", f"{step['seconds'] / baseline:.1f}", passes, f"{expected:.1f}"]
        )
    return markdown(["Method", "ms", "× SourceOnly", "Passes", "× expected from those"], rows)


def traffic_table() -> str:
    rows = []
    for name, sent in stored("steps")["resnet50"].items():
        # A ring all-reduce moves 2(n − 1)/n times the message over each link.
        costs = (f"{2 * (n - 1) / n * sent / rate * 1000:.1f}" for n, rate in ((8, 200e9), (64, 25e9)))
        rows.append([name, f"{sent / 1e6:.0f}", *costs])
    return markdown(["ResNet-50", "MB reduced per step", "ms on 8 GPUs", "ms on 64 GPUs"], rows)


def commands_table() -> str:
    runs = stored("commands")
    columns = {"seconds": ".2f", "python": ".2f", "megabytes": ","}
    rows = [
        [name, *(format(run[key], shown) if key in run else "–" for key, shown in columns.items())]
        for name, run in sorted(runs.items())
    ]
    return markdown(["Command", "From the shell (s)", "In a running Python (s)", "Peak MB"], rows)


def cold_table() -> str:
    rows = []
    for title, runs in stored("cold").items():
        earlier, cold, cached = (runs[name]["seconds"] for name in ("earlier", "cold", "cached"))
        bound = "" if runs["earlier"]["finished"] else "about "
        times = [f"{bound}{earlier:.0f}", f"{cold:.0f}", f"{bound}{earlier / cold:.1f}×", f"{cached:.0f}"]
        rows.append([title, *times, f"{runs['cold']['megabytes']:,}"])
    return markdown(["Processor", "Version 0.1.0 (s)", "Now (s)", "Gain", "Again, cached (s)", "Peak MB"], rows)


def ways_table() -> str:
    rows = [
        [title, name, f"{way['rate']:.1f}", f"{way['same']} of {way['images']}"]
        for title, runs in stored("cold").items()
        for name, way in runs["ways"].items()
    ]
    return markdown(["Processor", "Features in", "Images per second", "The same label as in float32"], rows)


TABLES = {
    "cold": cold_table,
    "ways": ways_table,
    "peers": peers_table,
    "own_backbone": own_backbone_table,
    "race": race_table,
    "against_skada": selection_table,
    "start": start_table,
    "floor": floor_table,
    "parts": parts_table,
    "steps": steps_table,
    "traffic": traffic_table,
    "commands": commands_table,
}
