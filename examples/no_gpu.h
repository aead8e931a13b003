/* What the example shows where there is no GPU. Each returns false after printing an error. */
#ifndef NO_GPU_H
#define NO_GPU_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

bool show_catalogue(const char *chip);
bool show_plan(const char *chip, const char *const *names, size_t count);

#ifdef __cplusplus
}
#endif

#endif
