#include "services/sass/driver.h"

#include "vendor/symbol.h"

#include <pthread.h>

struct ch_sass_driver ch_sass_driver;

static void fill_table(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
#define X(name) CH_LOAD_SYMBOL(ch_sass_driver, library, name);
    CH_SASS_DRIVER_FUNCTIONS(X)
#undef X
}

void ch_sass_driver_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
}
