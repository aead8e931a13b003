/* NVTX v3 is compiled into the program. Each of its shared objects loads the library named in
 * NVTX_INJECTION64_PATH at its first NVTX call, and lets it fill in a table of functions. */
#ifndef CH_NVTX_H
#define CH_NVTX_H

/* Names this library in that variable, unless another tool is named. */
void ch_nvtx_invite(void);

#endif
