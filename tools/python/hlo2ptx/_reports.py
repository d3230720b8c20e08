"""What the commands write, as tables."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hlo2ptx._table import Row, Table


def summary_of(report: Mapping[str, Any]) -> Row:
    return {
        key: value
        for key, value in report.items()
        if key not in ("entry", "counted", "kernels", "others")
    }


def kernel_table(report: Mapping[str, Any], bars: str) -> Table:
    return Table(report["kernels"], summary_of(report), bars)


def explanation_table(report: Mapping[str, Any], explanation: str) -> Table:
    """The kernels of the last architecture, each with the lines that --explain has under it."""
    last = [report, *report.get("others", ())][-1]
    rows: list[Row] = []
    for line in re.split(r"^For sm_.*\n", explanation, flags=re.MULTILINE)[-1].splitlines():
        if launch := re.match(r" *(#[\d.]+) (\w+): (\d+) x (\d+) threads, (\d+) bytes", line):
            number, name, *counts = launch.groups()
            estimate = re.search(r"estimated ([\d.]+) us", line)
            rows.append({"launch": number, "name": name})
            rows[-1] |= zip(("blocks", "threads", "bytes_moved"), map(int, counts), strict=True)
            rows[-1]["estimated_us"] = float(estimate[1]) if estimate else None
        elif rows and (detail := re.match(r" +(makes|from|reads) (.*)", line)):
            rows[-1].setdefault(detail[1], []).append(detail[2])
    return Table(rows, summary_of(last), "bytes_moved")


def timing_table(report: Mapping[str, Any], profile: str) -> Table:
    """The report of --benchmark, with each kernel's time from --profile."""
    times = dict(re.findall(r"^(\S+) +\d+ +([\d.]+) +[\d.]+%", profile, re.MULTILINE))
    rows = [
        {key: kernel[key] for key in ("name", "launches", "blocks", "bytes_moved")}
        | {"seconds": 1e-6 * float(times[kernel["name"]]) if kernel["name"] in times else None}
        for kernel in report["kernels"]
    ]
    return Table(rows, summary_of(report), "seconds")


def tuning_table(tuning: Mapping[str, Any], path: str) -> Table:
    def rows() -> Iterator[Row]:
        for machine in tuning["machines"]:
            for kernel in machine["kernels"].values():
                times = kernel.get("microseconds", {})
                yield {
                    "fusion": kernel.get("fusion"),
                    "device": machine["device"],
                    "times": machine["times"],
                    "default_us": next(iter(times.values()), None),
                    "tuned_us": times.get(kernel["configuration"]),
                    "configuration": kernel["configuration"],
                }

    return Table(rows(), {"file": path}, "tuned_us")
