#include "backup/arrays.h"

#include "memory/array_format.h"
#include "memory/registry.h"

static ch_status add(struct ch_arrays *arrays, struct ch_context *context, CUarray array)
{
    for (size_t i = 0; i < arrays->copies.count; i++)
        if (arrays->copies.items[i].array == array)
            return CH_OK;
    CUDA_ARRAY3D_DESCRIPTOR shape = {0};
    CH_TRY(CH_DRIVER(cuArray3DGetDescriptor, &shape, array));
    struct ch_array_copy copy = {.array = array,
                                 .row_bytes = shape.Width * shape.NumChannels *
                                              ch_channel_bytes(shape.Format),
                                 .rows = CH_MAX(shape.Height, 1),
                                 .layers = CH_MAX(shape.Depth, 1)};
    for (size_t i = 0; i < CH_COUNT_OF(copy.states); i++)
        CH_TRY(ch_storage_take(&context->storage, copy.row_bytes * copy.rows * copy.layers,
                               &copy.states[i]));
    return ch_vector_push(&arrays->copies, copy);
}

ch_status ch_arrays_find(struct ch_arrays *arrays, struct ch_context *context)
{
    for (size_t i = 0; i < ch_registry.surfaces.count; i++)
        if (ch_registry.surfaces.items[i].context == context->handle)
            CH_TRY(add(arrays, context, ch_registry.surfaces.items[i].array));
    return CH_OK;
}

static ch_status copy_all(const struct ch_arrays *arrays, CUstream stream,
                          enum ch_array_state state, bool to_array)
{
    for (size_t i = 0; i < arrays->copies.count; i++) {
        const struct ch_array_copy *copy = &arrays->copies.items[i];
        CUDA_MEMCPY3D box = {
            .WidthInBytes = copy->row_bytes, .Height = copy->rows, .Depth = copy->layers};
        box.srcMemoryType = to_array ? CU_MEMORYTYPE_UNIFIED : CU_MEMORYTYPE_ARRAY;
        box.dstMemoryType = to_array ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED;
        *(to_array ? &box.dstArray : &box.srcArray) = copy->array;
        *(to_array ? &box.srcDevice : &box.dstDevice) = copy->states[state];
        *(to_array ? &box.srcPitch : &box.dstPitch) = copy->row_bytes;
        *(to_array ? &box.srcHeight : &box.dstHeight) = copy->rows;
        CH_TRY(CH_DRIVER(cuMemcpy3DAsync, &box, stream));
    }
    return CH_OK;
}

ch_status ch_arrays_save(const struct ch_arrays *arrays, struct ch_context *context,
                         enum ch_array_state state)
{
    return copy_all(arrays, context->stream, state, false);
}

ch_status ch_arrays_restore(const struct ch_arrays *arrays, struct ch_context *context,
                            enum ch_array_state state)
{
    return copy_all(arrays, context->stream, state, true);
}
