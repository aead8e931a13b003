/* How `cudahook run` gets into a program: the driver loads the library that CUDA_INJECTION64_PATH
 * names, and calls this from within the first cuInit. */
#ifndef CH_INJECTION_H
#define CH_INJECTION_H

#include "base/status.h"

#include <stdbool.h>

__attribute__((visibility("default"))) int InitializeInjection(void);

/* The same way in lets the engine attach when CUDA starts, in this process or a forked one, and
 * record nothing. It is free unless the command or another tool uses it. */
bool ch_injection_is_free(void);
ch_status ch_injection_await(const char *library);
void ch_injection_stop_waiting(void);

/* Starts what would otherwise wait for the first context. False if the command is not recording. */
bool ch_injection_finish_start(void);

/* Goes on in a new file, after somebody else has used the recorder and the listener's slot. */
void ch_injection_resume(void);

#endif
