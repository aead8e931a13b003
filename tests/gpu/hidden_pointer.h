// Counts a kernel on memory that no search for pointers can find.
#ifndef HIDDEN_POINTER_H
#define HIDDEN_POINTER_H

#include "add_one.h"

static __global__ void add_through_complement(uintptr_t complement)
{
    ((float *)~complement)[threadIdx.x] += 1;
}

inline void check_hidden_pointer(const Counters &counters, float *x)
{
    Values values = counters.count([&] {
        CUDA(cudaMemset(x, 0, small * sizeof *x));
        add_through_complement<<<1, small>>>(~(uintptr_t)x);
    });
    tap_equal(value_of(x), 1, "a hidden pointer to it gives the right result");
    expect_launches(values, 1, "through a hidden pointer");
}

#endif
