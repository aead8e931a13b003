/* Finds the variables of modules whose kernels have not been counted. No call lists them, and a
 * kernel of another module can still be given their addresses. */
#ifndef CH_VARIABLES_H
#define CH_VARIABLES_H

#include "hook/calls.h"

/* At the exit of a call of CH_ROLE_NAME_KERNEL or CH_ROLE_MEMORY, with the gate held. */
void ch_variables_follow(const struct ch_call *call);

/* After a call that lets the driver use a function's, stream's or context's handle again. */
void ch_variables_forget_handles(void);

/* At the exit of a launch that the engine has passed over. Seldom takes the gate. */
void ch_variables_note_launch(const struct ch_call *call);

#endif
