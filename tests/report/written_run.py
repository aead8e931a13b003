"""Writes a run's file from a few statements, in the layout of docs/formats.md."""

import struct
from math import nan

from support import SCRATCH

TYPES = (
    "process string scope end device event filter name call kernel copy fill memory range control "
    "launch measurement overhead error dropped unused term recipe paging - - - gauges"
).split()
CALLS = "other", "launch", "copy", "fill", "memory", "sync"
RATIO, PAGEABLE, PINNED, DEVICE = 2, 1, 2, 3


class Run:
    """Its GPU has 100 SMs, 1 TB/s and 10 Tflop/s. Each call begins `now`, and moves that on."""

    def __init__(self, name, events=(), selection="", gpu="Test GPU", command=("./app",)):
        self.folder = SCRATCH / name
        self.content = bytearray(struct.pack("<8sII", b"CUDAHOOK", 1, 16))
        self.strings, self.stacks, self.ranges = {"": 0}, {}, []
        self.now, self.correlation, self.scope, self.scopes = 10**9, 0, 0, 0
        arguments = "".join(f"{argument}\0" for argument in command).encode()
        identity = self.now, 10**18, 7, 1, -1, -1, b"host", b"boot", b"test", 1, 0
        self.write("process", "QQIIii72s40s16sII", *identity, tail=arguments)
        limits = 9, 0, 100, 32, 1024, 2048, 32, 65536, 233472, 232448, 0, 0, 0, 0, 0
        peaks = 2e13, 1e13, 5e12, 1e12
        self.write("device", "iII13IQQ4d16s", 0, self.text(gpu), 0, *limits, *peaks, b"")
        for index, event in enumerate(events):
            is_ratio = "occupancy" in event
            unit = self.text("percent" if is_ratio else "")
            self.write("event", "4I", index, self.text(event), unit, RATIO * is_ratio)
        if selection:
            self.write("filter", "II", self.text(selection), 0)

    def write(self, kind, layout, *fields, tail=b""):
        fixed = struct.pack(f"<{layout}", *fields)
        size = 8 + len(fixed)
        self.content += struct.pack("<HHI", 1 + TYPES.index(kind), size, size + len(tail))
        self.content += fixed + tail + bytes(-(size + len(tail)) % 8)

    def text(self, text):
        if text not in self.strings:
            self.strings[text] = len(self.strings)
            self.write("string", "II", self.strings[text], 0, tail=text.encode())
        return self.strings[text]

    def call(self, kind, ns, stack=""):
        """A stack is as it is recorded; or named frames: an object, function, file and line."""
        self.correlation += 1
        if isinstance(stack, str):
            stack_id = self.text(stack)
        else:
            stack_id = self.stacks.setdefault(tuple(stack), len(self.stacks) + 1)
        times = self.now, self.now + ns, self.correlation
        fields = 11, self.text(kind), self.scope, CALLS.index(kind), 0, 0, stack_id, 0
        self.write("call", "QQQIIIHHQII", *times, *fields)
        self.now += ns

    def span(self, ns, stream=7):
        self.now += ns
        return self.now - ns, self.now, self.correlation, 0, 0, 1, stream, 0

    def launch(self, name, ns, values=None, blocks=800, call_ns=0, stack="", **counting):
        self.call("launch", call_ns, stack)
        shape = self.text(name), 0, blocks, 1, 1, 256, 1, 1, 0, 0, 0, 32, 0, 0, 0, 0
        if ns:  # otherwise it is counted, but not traced
            self.write("kernel", "QQQQiIII16IIHBBQQ", *self.span(ns), *shape, 0, 0, 0, 0, 0, 0)
        if values is None:
            return
        origin = self.now - ns, self.correlation, 0, 0, 0, 0, 1, 7, 11
        self.write("launch", "QQQIIiIII16I32x", *origin, *shape)
        self.measure(values, **counting)

    def measure(self, values, method="replay", coverage=1, in_range=False):
        tail = struct.pack(f"<{len(values)}d", *(nan if v is None else v for v in values))
        fields = self.correlation, 0, 0, self.text(method), in_range, coverage
        self.write("measurement", "Q4Id", *fields, tail=tail)

    def upload(self, size, ns, memory=PINNED, call_ns=0, stack=""):
        self.call("copy", call_ns, stack)
        self.write("copy", "QQQQiIIIQiiHHHH", *self.span(ns), size, 0, 0, 1, memory, DEVICE, 0)

    def own_work(self, what, ns):
        self.write("overhead", "QQIiII", self.now, self.now + ns, self.text(what), 0, 11, 0)
        self.now += ns

    def gauges(self, ns, *values):
        self.write("gauges", "QQi7f", self.now, self.now + ns, 0, *values)
        self.now += ns

    def pause(self, ns):
        for time, kind in (self.now, 6), (self.now + ns, 5):
            self.write("control", "Q4I", time, kind, 11, 0, 0)
        self.now += ns

    def push(self, name, domain=""):
        self.scopes += 1
        self.write("scope", "4I", self.scopes, self.scope, self.text(domain), self.text(name))
        self.ranges.append((self.now, self.text(domain), self.text(name), self.scope))
        self.scope = self.scopes

    def pop(self):
        start, *names, self.scope = self.ranges.pop()
        self.write("range", "QQQ7IBBH", start, self.now, 0, *names, 11, 11, 0, 0, 0, 0, 0, 0)

    def save(self, is_complete=True):
        if is_complete:
            self.write("end", "Q", self.now)
        self.folder.mkdir(exist_ok=True)
        (self.folder / "run.cudahook").write_bytes(self.content)
        lines = [
            "\t".join(map(str, (number, *frame))) + "\n"
            for stack, number in self.stacks.items()
            for frame in stack
        ]
        if lines:
            (self.folder / "run.cudahook.frames").write_text("".join(lines))
        return self.folder
