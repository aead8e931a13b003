#include "base/demangle.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static char *(*demangler)(const char *, char *, size_t *, int *);

/* Loaded on first use, so that C programs do not pay for it. */
static void find_demangler(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    if (library)
        demangler = __extension__(__typeof__(demangler)) dlsym(library, "__cxa_demangle");
}

char *ch_demangle(const char *symbol)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (strncmp(symbol, "_Z", 2) != 0)
        return strdup(symbol);
    pthread_once(&once, find_demangler);
    int failure = 0;
    char *readable = demangler ? demangler(symbol, NULL, NULL, &failure) : NULL;
    return readable ? readable : strdup(symbol);
}
