#include "commands/papi_probe.h"

#include "base/vector.h"
#include "commands/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>

static void *open_papi(char path[PATH_MAX])
{
    static const char *const names[] = {"libpapi.so",     "libpapi.so.7.3", "libpapi.so.7.2",
                                        "libpapi.so.7.1", "libpapi.so.7.0", "libpapi.so.6.0"};
    void *library = ch_library_find_beside(names[0], path) ? dlopen(path, RTLD_LAZY) : NULL;
    for (size_t i = 0; !library && i < CH_COUNT_OF(names); i++)
        library = dlopen(names[i], RTLD_LAZY);
    struct link_map *map;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0)
        snprintf(path, PATH_MAX, "%s", map->l_name);
    return library;
}

/* PAPI starts only for a caller that names its major and minor version. */
static bool start_papi(void *library)
{
    enum { OLDEST = 5, NEWEST = 9, MINORS = 10 };
    int (*init)(int) = __extension__(int (*)(int)) dlsym(library, "PAPI_library_init");
    for (int major = OLDEST; init && major <= NEWEST; major++)
        for (int minor = 0; minor < MINORS; minor++)
            if (init(major << 24 | minor << 16) == (major << 24 | minor << 16))
                return true;
    return false;
}

ch_status ch_papi_probe(char path[PATH_MAX])
{
    void *library = open_papi(path);
    if (!library) {
        *path = '\0';
        return CH_OK;
    }
    if (!start_papi(library))
        return ch_fail(CH_ENOSUPPORT, "%.300s does not start: check it with papi_component_avail",
                       path);
    int (*find)(const char *) =
        __extension__(int (*)(const char *)) dlsym(library, "PAPI_get_component_index");
    if (!find || find("cudahook") < 0)
        return ch_fail(
            CH_ENOSUPPORT,
            "%.300s lacks the cudahook component: run cudahook-add-to-papi on its source "
            "and rebuild it, or put one that has it first in LD_LIBRARY_PATH",
            path);
    return CH_OK;
}
