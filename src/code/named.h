/*
 * The kernels that the program has asked a library for by name. One may run where no launch shows
 * it, as in a graph's condition, and leave the address of a variable of its module in memory. Only
 * a kernel's handle leads to its module.
 */
#ifndef CH_NAMED_H
#define CH_NAMED_H

#include "context/context.h"

void ch_named_add(CUkernel handle, const char *symbol, CUlibrary library);

/* Registers the variables of every module that the context has loaded for one of them. */
ch_status ch_named_register_variables(struct ch_context *context);

/* The same for any one kernel or function. */
ch_status ch_named_register_one(struct ch_context *context, CUfunction handle, const char *symbol);

/* With NULL, all. */
void ch_named_forget(CUlibrary library);

#endif
