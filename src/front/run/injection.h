/* How `cudahook run` gets into a program: the driver loads the library that CUDA_INJECTION64_PATH
 * names, and calls this from within the first cuInit. */
#ifndef CH_INJECTION_H
#define CH_INJECTION_H

__attribute__((visibility("default"))) int InitializeInjection(void);

#endif
