"""bench.png: each stage's rate, and the scaling over workers."""

import io

from matplotlib.figure import Figure

from stormlens.benchmark.results import FLOOR, Benchmark

COLOURS = {True: "#777777", False: "#0072b2"}  # by whether it is the floor


def plot(benchmark: Benchmark) -> bytes:
    figure = Figure((10, 3.8), layout="constrained")
    figure.suptitle(benchmark.title)
    stages, scaling = figure.subplots(1, 2)
    rates = benchmark.stages[::-1]
    bars = stages.barh(
        [rate.stage for rate in rates],
        [rate.scenes_per_second for rate in rates],
        color=[COLOURS[rate.stage == FLOOR] for rate in rates],
    )
    stages.bar_label(bars, fmt="{:,.1f}", padding=3, fontsize=8)
    stages.set(xlabel="scenes a second", xmargin=0.15)
    for stage in dict.fromkeys(rate.stage for rate in benchmark.scaling):
        workers, speeds = zip(
            *((r.workers, r.scenes_per_second) for r in benchmark.scaling if r.stage == stage),
            strict=True,
        )
        colour = COLOURS[stage == FLOOR]
        scaling.plot(workers, speeds, "o-", color=colour, label=stage)
        scaling.plot(workers, [speeds[0] * count for count in workers], ":", color=colour)
        scaling.set_xticks(workers)
    scaling.set(xlabel=f"{benchmark.worker_kind}s", ylabel="scenes a second", ylim=(0, None))
    scaling.legend(title="dotted: perfect scaling", frameon=False)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
    return stream.getvalue()
