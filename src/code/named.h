/*
 * The kernels that the program has asked the driver for by name. One that ran before counting began
 * may have left the address of a variable of its module in memory, and only a kernel's handle leads
 * to its module.
 */
#ifndef CH_NAMED_H
#define CH_NAMED_H

#include "context/context.h"

/* `source` is the module or library. A library's kernel belongs to no context. */
void ch_named_add(CUfunction handle, const char *symbol, const void *source, CUcontext context);

/* Registers the variables of every module that the context has loaded for one of them. */
ch_status ch_named_register_variables(struct ch_context *context);

bool ch_named_has(CUfunction handle);

/* The same for one kernel that the program has come by in another way. */
ch_status ch_named_register_stranger(struct ch_context *context, CUfunction handle,
                                     const char *symbol);

/* Those of a module, library or context; with NULL, all. */
void ch_named_forget(const void *gone);

#endif
