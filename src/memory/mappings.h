/* The virtual memory API's physical handles, as the registry needs them. */
#ifndef CH_MAPPINGS_H
#define CH_MAPPINGS_H

#include "memory/registry.h"

void ch_mappings_create(CUmemGenericAllocationHandle handle, const CUmemLocation *location);
void ch_mappings_release(CUmemGenericAllocationHandle handle);
void ch_mappings_share(CUmemGenericAllocationHandle handle);
void ch_mappings_map(CUdeviceptr base, size_t size, CUmemGenericAllocationHandle handle);

void ch_mappings_forget(void);

#endif
