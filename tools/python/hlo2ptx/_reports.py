"""What the commands write, as tables."""

import re
from collections.abc import Mapping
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
    """The kernels of the last architecture and the widest tier, with their lines of --explain."""
    last = [each for each in (report, *report.get("others", ())) if "." not in each["entry"]][-1]
    explanation = explanation.partition("\nThe tier ")[0]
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


def tuning_table(printed: str, path: str) -> Table:
    """What --tune prints. The file has no names or launches, and may have other programs too."""
    rows = [
        {"name": name, "launches": int(launches)}
        | {"default_us": float(default), "tuned_us": float(tuned), "configuration": line}
        for name, launches, default, tuned, line in re.findall(
            r"^(\w+) +(\d+) +([\d.]+) +([\d.]+)  (.*)", printed, re.MULTILINE
        )
    ]
    ((default, tuned, prediction, device, advice),) = re.findall(
        r"^all launches +(\S+) +(\S+) .*?, (?:on|(not measured): predicted for) (.*)\)\n(.*)",
        printed,
        re.MULTILINE,
    )
    summary: Row = {"default_us": float(default), "tuned_us": float(tuned)}
    summary |= {"predicted_for" if prediction else "measured_on": device, "file": path}
    return Table(rows, summary | ({"unfinished": advice} if advice else {}), "tuned_us")
