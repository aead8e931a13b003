/*
 * An OTF2 archive and its global definitions, each written when it is first needed. The first
 * failure is kept in `status`, and what follows it does nothing that matters.
 */
#ifndef CH_WRITE_OTF2_DEFINITIONS_H
#define CH_WRITE_OTF2_DEFINITIONS_H

#include "read/reader.h"

#include <otf2/otf2.h>

/* Gives each distinct pair of a text and a variant the next number. */
struct ch_otf2_table {
    struct ch_map entries, by_address;
    uint32_t count;
};

struct ch_otf2 {
    OTF2_Archive *handle;
    OTF2_GlobalDefWriter *writer;
    ch_status status;
    struct ch_otf2_table strings, regions, attributes, hosts;
    struct ch_otf2_table groups; /* by name, and the index of their process */

    /* Of the process that is being written. */
    const struct ch_process *process;
    OTF2_LocationGroupRef process_group;
    OTF2_SystemTreeNodeRef node;
};

enum { CH_OTF2_MEMORY_METRIC = 0 }; /* those of the gauges follow */

void ch_otf2_open(struct ch_otf2 *otf2, const struct ch_run *run, const char *folder);
ch_status ch_otf2_close(struct ch_otf2 *otf2);

void ch_otf2_check(struct ch_otf2 *otf2, OTF2_ErrorCode code);

OTF2_StringRef ch_otf2_string(struct ch_otf2 *otf2, const char *text);

/* The names must last as long as the archive. */
OTF2_RegionRef ch_otf2_region(struct ch_otf2 *otf2, const char *name, OTF2_RegionRole role,
                              OTF2_Paradigm paradigm);
OTF2_AttributeRef ch_otf2_attribute(struct ch_otf2 *otf2, const char *name, OTF2_Type type);

/* Begins a process, and defines its location group. */
void ch_otf2_process(struct ch_otf2 *otf2, const struct ch_process *process, const char *name);

/* The group for the streams that the present process has on a device. */
OTF2_LocationGroupRef ch_otf2_device(struct ch_otf2 *otf2, int device);

#endif
