#ifndef CH_DEMANGLE_H
#define CH_DEMANGLE_H

/* Returns the readable form of a C++ symbol, to be freed; a copy of the symbol if it has none or
 * the machine has no C++ runtime; NULL if out of memory. */
char *ch_demangle(const char *symbol);

#endif
