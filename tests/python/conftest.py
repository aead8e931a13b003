"""Writes pytest's results to TAP_FILE, for `make check`."""

import os

lines = []


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        skip = f" # SKIP {report.longrepr[2]}" if report.skipped else ""
        name = report.nodeid.partition("::test_")[2].replace("_", " ").replace("#", "")
        lines.append(f"{'not ok' if report.failed else 'ok'} {len(lines) + 1} - {name}{skip}")


def pytest_sessionfinish():
    if "TAP_FILE" in os.environ:
        with open(os.environ["TAP_FILE"], "w") as file:
            print(*lines, f"1..{len(lines)}", sep="\n", file=file)
