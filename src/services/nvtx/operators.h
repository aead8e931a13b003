/*
 * Operators and modules of a neural network, as ranges in CH_DOMAIN_OP and CH_DOMAIN_MODULE.
 *
 * PyTorch's emit_nvtx() pushes "aten::addmm, seq = 7, op_id = 93" around each operator, and later
 * "AddmmBackward0, seq = 7, ..." around its derivative. Whoever enters and leaves modules tells the
 * sequence numbers at those moments, so the second can be put into the module of the first.
 */
#ifndef CH_OPERATORS_H
#define CH_OPERATORS_H

#include <stdbool.h>
#include <stdint.h>

/* Either way it forgets the sequence numbers. While it is off, only ranges that are open can end.
 */
void ch_operators_follow(bool on);

/* These return the range's depth. The first gives -1, and does nothing, for any other text. */
int ch_operators_push(const char *text);
int ch_operators_pop(void);

/* Whether nvtxRangePop() would now mean an operator. */
bool ch_operators_is_innermost(void);

/* A sequence number under 0 stands for none. */
void ch_operators_enter_module(const char *name, int64_t sequence);
void ch_operators_leave_module(int64_t sequence);

#endif
