/* The virtual memory API's reservations and physical handles, as the registry needs them. */
#ifndef CH_MAPPINGS_H
#define CH_MAPPINGS_H

#include "replay/registry.h"

void ch_mappings_reserve(CUdeviceptr base, size_t size);
void ch_mappings_unreserve(CUdeviceptr base);
void ch_mappings_create(CUmemGenericAllocationHandle handle, const CUmemLocation *location);
void ch_mappings_release(CUmemGenericAllocationHandle handle);
void ch_mappings_share(CUmemGenericAllocationHandle handle);
void ch_mappings_map(CUdeviceptr base, size_t size, CUmemGenericAllocationHandle handle);

/* Any mapping in the reservation that holds the address, or NULL. */
struct ch_allocation *ch_mappings_find_beside_hole(CUdeviceptr address);

void ch_mappings_forget(void);

#endif
