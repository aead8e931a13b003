"""How long load() takes to give the DataFrame of a made-up run. It needs no GPU."""

import time

import written_run

import cudahook

LAUNCHES, EVENTS = 1_000_000, 8
NAME = "void at::native::vectorized_elementwise_kernel<{}, at::native::FillFunctor<float>, " * 3

run = written_run.Run("million", [f"smsp__made_up_{index}.sum" for index in range(EVENTS)])
names = [NAME.format(index, 1, 2) for index in range(64)]
for index in range(LAUNCHES):
    values = [index * 32] * (EVENTS - 2) + [index / 7] * 2
    run.launch(names[index % len(names)], 3000 + index % 100, values, call_ns=2000)
folder = run.save()

start = time.perf_counter()
kernels = cudahook.load(folder).kernels
seconds = time.perf_counter() - start
print(f"load of {len(kernels):,} launches with {EVENTS} events: {seconds:.1f} s (target: 10 s)")
