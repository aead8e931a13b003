#include "fake/driver/call.h"

#include "base/map.h"

#include <string.h>

static struct ch_map objects;
static struct fake_object *dead[FAKE_TYPES];

void *fake_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        fake_fail("out of host memory");
    return memory;
}

void *fake_create(enum fake_type type, size_t bytes, CUcontext context)
{
    struct fake_object *object = dead[type];
    if (object)
        dead[type] = object->next_dead;
    else
        object = fake_zeroed(bytes);
    memset(object, 0, bytes);
    *object = (struct fake_object){
        .type = type, .is_alive = true, .by_engine = fake_caller_is_engine(), .context = context};
    fake_used.objects += object->by_engine;
    if (ch_map_put(&objects, (uintptr_t)object, object) != CH_OK)
        fake_fail("out of host memory");
    return object;
}

void fake_destroy(void *handle)
{
    struct fake_object *object = handle;
    object->is_alive = false;
    object->next_dead = dead[object->type];
    dead[object->type] = object;
    fake_used.objects -= object->by_engine;
}

void fake_destroy_all_of(CUcontext context)
{
    for (size_t i = 0; i < objects.capacity; i++) {
        struct fake_object *object = objects.slots[i].value;
        if (object && object->is_alive && object->context == context)
            fake_destroy(object);
    }
}

bool fake_is(const void *handle, enum fake_type type)
{
    const struct fake_object *object = ch_map_get(&objects, (uintptr_t)handle);
    return object && object->is_alive && object->type == type;
}

void *fake_checked(const void *handle, enum fake_type type)
{
    if (!fake_is(handle, type))
        fake_fail("%s was given the stale or wrong handle %p", fake_current_function(), handle);
    return ch_map_get(&objects, (uintptr_t)handle);
}
