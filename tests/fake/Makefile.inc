# The fake driver and what its tests share. It is never installed.
check_LTLIBRARIES += tests/fake/libfake.la
tests_fake_libfake_la_SOURCES = \
	tests/fake/case.c tests/fake/case.h \
	tests/fake/counting.c tests/fake/counting.h \
	tests/fake/graph_parts.h \
	tests/fake/program.c tests/fake/program.h \
	tests/fake/rules.h \
	tests/fake/traced.c tests/fake/traced.h \
	tests/fake/driver/activity.c \
	tests/fake/driver/allocate.c \
	tests/fake/driver/call.c tests/fake/driver/call.h \
	tests/fake/driver/checkpoint.c \
	tests/fake/driver/context.c \
	tests/fake/driver/copy.c \
	tests/fake/driver/counter_data.c \
	tests/fake/driver/cubin.c \
	tests/fake/driver/fake.h \
	tests/fake/driver/faults.c \
	tests/fake/driver/gpu.h \
	tests/fake/driver/graph.c \
	tests/fake/driver/install.c \
	tests/fake/driver/launch.c \
	tests/fake/driver/mapping.c \
	tests/fake/driver/memory.c \
	tests/fake/driver/module.c \
	tests/fake/driver/object.c \
	tests/fake/driver/pc_sampler.c \
	tests/fake/driver/profiler.c \
	tests/fake/driver/queue.c \
	tests/fake/driver/sampler.c \
	tests/fake/driver/stream.c \
	tests/fake/driver/sweep.c

# The fake counts and fails the engine's host allocations, and stands for parts of /proc.
FAKE_PROGRAM = tests/fake/libfake.la $(LDADD)
FAKE_WRAPS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=free \
	-Wl,--wrap=ch_pageable_faults,--wrap=ch_pageable_has_left_host \
	-Wl,--wrap=ch_neighbours_have_other_cuda_process,--wrap=ch_neighbours_have_managed \
	-Wl,--wrap=ch_neighbours_have_allocations,--wrap=ch_neighbours_count_contexts

fake_tests += \
	tests/fake/backup_storage \
	tests/fake/blockers \
	tests/fake/closing \
	tests/fake/counts \
	tests/fake/doubts \
	tests/fake/failures \
	tests/fake/foreign_memory \
	tests/fake/graph_changes \
	tests/fake/graphs \
	tests/fake/guards \
	tests/fake/hidden_inputs \
	tests/fake/hidden_memory \
	tests/fake/layouts \
	tests/fake/long_windows \
	tests/fake/mailboxes \
	tests/fake/memory_kinds \
	tests/fake/observer \
	tests/fake/old_captures \
	tests/fake/old_memory \
	tests/fake/ordering \
	tests/fake/other_contexts \
	tests/fake/own_time \
	tests/fake/processes \
	tests/fake/property \
	tests/fake/reach \
	tests/fake/rotation \
	tests/fake/routes \
	tests/fake/scratch \
	tests/fake/side_effects \
	tests/fake/signals \
	tests/fake/solitude \
	tests/fake/stragglers \
	tests/fake/trouble \
	tests/fake/variables \
	tests/fake/visible_memory \
	tests/fake/waiting
tests_fake_backup_storage_LDADD = $(FAKE_PROGRAM)
tests_fake_backup_storage_LDFLAGS = $(FAKE_WRAPS)
tests_fake_blockers_LDADD = $(FAKE_PROGRAM)
tests_fake_blockers_LDFLAGS = $(FAKE_WRAPS)
tests_fake_closing_LDADD = $(FAKE_PROGRAM)
tests_fake_closing_LDFLAGS = $(FAKE_WRAPS)
tests_fake_counts_LDADD = $(FAKE_PROGRAM)
tests_fake_counts_LDFLAGS = $(FAKE_WRAPS)
tests_fake_doubts_LDADD = $(FAKE_PROGRAM)
tests_fake_doubts_LDFLAGS = $(FAKE_WRAPS)
tests_fake_failures_LDADD = $(FAKE_PROGRAM)
tests_fake_failures_LDFLAGS = $(FAKE_WRAPS)
tests_fake_foreign_memory_LDADD = $(FAKE_PROGRAM)
tests_fake_foreign_memory_LDFLAGS = $(FAKE_WRAPS)
tests_fake_graph_changes_LDADD = $(FAKE_PROGRAM)
tests_fake_graph_changes_LDFLAGS = $(FAKE_WRAPS)
tests_fake_graphs_LDADD = $(FAKE_PROGRAM)
tests_fake_graphs_LDFLAGS = $(FAKE_WRAPS)
tests_fake_guards_LDADD = $(FAKE_PROGRAM)
tests_fake_guards_LDFLAGS = $(FAKE_WRAPS)
tests_fake_hidden_inputs_LDADD = $(FAKE_PROGRAM)
tests_fake_hidden_inputs_LDFLAGS = $(FAKE_WRAPS)
tests_fake_hidden_memory_LDADD = $(FAKE_PROGRAM)
tests_fake_hidden_memory_LDFLAGS = $(FAKE_WRAPS)
tests_fake_layouts_LDADD = $(FAKE_PROGRAM)
tests_fake_layouts_LDFLAGS = $(FAKE_WRAPS)
tests_fake_long_windows_LDADD = $(FAKE_PROGRAM)
tests_fake_long_windows_LDFLAGS = $(FAKE_WRAPS)
tests_fake_mailboxes_LDADD = $(FAKE_PROGRAM)
tests_fake_mailboxes_LDFLAGS = $(FAKE_WRAPS)
tests_fake_memory_kinds_LDADD = $(FAKE_PROGRAM)
tests_fake_memory_kinds_LDFLAGS = $(FAKE_WRAPS)
tests_fake_observer_LDADD = $(FAKE_PROGRAM)
tests_fake_observer_LDFLAGS = $(FAKE_WRAPS)
tests_fake_old_captures_LDADD = $(FAKE_PROGRAM)
tests_fake_old_captures_LDFLAGS = $(FAKE_WRAPS)
tests_fake_old_memory_LDADD = $(FAKE_PROGRAM)
tests_fake_old_memory_LDFLAGS = $(FAKE_WRAPS)
tests_fake_ordering_LDADD = $(FAKE_PROGRAM)
tests_fake_ordering_LDFLAGS = $(FAKE_WRAPS)
tests_fake_other_contexts_LDADD = $(FAKE_PROGRAM)
tests_fake_other_contexts_LDFLAGS = $(FAKE_WRAPS)
tests_fake_own_time_LDADD = $(FAKE_PROGRAM)
tests_fake_own_time_LDFLAGS = $(FAKE_WRAPS)
tests_fake_processes_LDADD = $(FAKE_PROGRAM)
tests_fake_processes_LDFLAGS = $(FAKE_WRAPS)
tests_fake_property_LDADD = $(FAKE_PROGRAM)
tests_fake_property_LDFLAGS = $(FAKE_WRAPS)
tests_fake_reach_LDADD = $(FAKE_PROGRAM)
tests_fake_reach_LDFLAGS = $(FAKE_WRAPS)
tests_fake_rotation_LDADD = $(FAKE_PROGRAM)
tests_fake_rotation_LDFLAGS = $(FAKE_WRAPS)
tests_fake_routes_LDADD = $(FAKE_PROGRAM)
tests_fake_routes_LDFLAGS = $(FAKE_WRAPS)
tests_fake_scratch_LDADD = $(FAKE_PROGRAM)
tests_fake_scratch_LDFLAGS = $(FAKE_WRAPS) -Wl,--wrap=ch_caller_is_in
tests_fake_side_effects_LDADD = $(FAKE_PROGRAM)
tests_fake_side_effects_LDFLAGS = $(FAKE_WRAPS) -export-dynamic
tests_fake_signals_LDADD = $(FAKE_PROGRAM)
tests_fake_signals_LDFLAGS = $(FAKE_WRAPS)
tests_fake_solitude_LDADD = $(FAKE_PROGRAM)
tests_fake_solitude_LDFLAGS = $(FAKE_WRAPS) -Wl,--wrap=ch_proc_read,--wrap=ch_proc_any_mapping
tests_fake_stragglers_LDADD = $(FAKE_PROGRAM)
tests_fake_stragglers_LDFLAGS = $(FAKE_WRAPS)
tests_fake_trouble_LDADD = $(FAKE_PROGRAM)
tests_fake_trouble_LDFLAGS = $(FAKE_WRAPS)
tests_fake_variables_LDADD = $(FAKE_PROGRAM)
tests_fake_variables_LDFLAGS = $(FAKE_WRAPS)
tests_fake_visible_memory_LDADD = $(FAKE_PROGRAM)
tests_fake_visible_memory_LDFLAGS = $(FAKE_WRAPS)
tests_fake_waiting_LDADD = $(FAKE_PROGRAM)
tests_fake_waiting_LDFLAGS = $(FAKE_WRAPS)

if WITH_TRACE
fake_tests += tests/fake/timeline tests/fake/trace_events tests/fake/traced_graphs
fake_tests += tests/fake/sampling tests/fake/sampled_totals
tests_fake_sampled_totals_LDADD = $(FAKE_PROGRAM)
tests_fake_sampled_totals_LDFLAGS = $(FAKE_WRAPS)
tests_fake_sampling_LDADD = $(FAKE_PROGRAM)
tests_fake_sampling_LDFLAGS = $(FAKE_WRAPS)
tests_fake_timeline_LDADD = $(FAKE_PROGRAM)
tests_fake_timeline_LDFLAGS = $(FAKE_WRAPS)
tests_fake_trace_events_LDADD = $(FAKE_PROGRAM)
tests_fake_trace_events_LDFLAGS = $(FAKE_WRAPS)
tests_fake_traced_graphs_LDADD = $(FAKE_PROGRAM)
tests_fake_traced_graphs_LDFLAGS = $(FAKE_WRAPS)
endif

if WITH_PAPI
papi_tests += tests/fake/through_papi
tests_fake_through_papi_LDADD = $(FAKE_PROGRAM) $(PAPI_PROGRAM)
tests_fake_through_papi_LDFLAGS = $(FAKE_WRAPS) -export-dynamic -Wl,--undefined=cudahook_engine_open
endif
