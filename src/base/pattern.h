#ifndef CH_PATTERN_H
#define CH_PATTERN_H

#include <regex.h>
#include <stdbool.h>

/* Tries a kernel's demangled name, its symbol, and its name without return type, template arguments
 * and parameters, so that "^scale$" matches "void scale<float>(float*)". */
bool ch_pattern_matches_kernel(const regex_t *pattern, const char *name, const char *symbol);

#endif
