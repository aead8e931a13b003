#include "record/identity.h"

#include "base/clock.h"
#include "base/vector.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The innermost launcher comes first: torchrun may run under mpirun, and mpirun under Slurm. */
static const struct {
    const char *rank, *local_rank, *count;
    bool needs_both; /* the name is too common to trust alone */
} launchers[] = {
    {"RANK", "LOCAL_RANK", "WORLD_SIZE", true},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE", false},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE", false},
    {"PALS_RANKID", "PALS_LOCAL_RANKID", "PMI_SIZE", false},
    {"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE", false},
    {"FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID", "FLUX_JOB_SIZE", false},
    {"PMIX_RANK", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", false},
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS", false},
};

static int32_t rank_in(const char *variable)
{
    const char *text = getenv(variable);
    char *end = NULL;
    long rank = text ? strtol(text, &end, 10) : CH_NO_RANK;
    return rank < 0 || rank > INT32_MAX || end == text || *end ? CH_NO_RANK : (int32_t)rank;
}

static void find_ranks(struct ch_record_process *process)
{
    for (size_t i = 0; i < CH_COUNT_OF(launchers); i++) {
        process->rank = rank_in(launchers[i].rank);
        process->local_rank = rank_in(launchers[i].local_rank);
        if (process->rank >= 0 && (process->local_rank >= 0 || !launchers[i].needs_both)) {
            process->rank_count = (uint32_t)CH_MAX(rank_in(launchers[i].count), 0);
            return;
        }
    }
    process->rank = process->local_rank = CH_NO_RANK;
}

static size_t read_small_file(const char *path, char *buffer, size_t size)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    ssize_t length = read(descriptor, buffer, size);
    close(descriptor);
    return length < 0 ? 0 : (size_t)length;
}

/* The thread may be put aside between two readings, so the tightest of a few tries is kept. */
static void anchor_clock(struct ch_record_process *process)
{
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 5; i++) {
        struct timespec date;
        uint64_t before = ch_now_ns();
        clock_gettime(CLOCK_REALTIME, &date);
        uint64_t gap = ch_now_ns() - before;
        if (gap >= best)
            continue;
        best = gap;
        process->monotonic_ns = before + gap / 2;
        process->realtime_ns = (uint64_t)date.tv_sec * CH_NS_PER_SECOND + (uint64_t)date.tv_nsec;
    }
}

void ch_identity_describe(struct ch_record_process *process)
{
    *process = (struct ch_record_process){.pid = (uint32_t)getpid(),
                                          .parent_pid = (uint32_t)getppid(),
                                          .writer = CH_VERSION,
                                          .revision = CH_STORE_REVISION};
    gethostname(process->host, sizeof process->host - 1);
    read_small_file("/proc/sys/kernel/random/boot_id", process->boot_id,
                    sizeof process->boot_id - 1);
    process->boot_id[strcspn(process->boot_id, "\n")] = '\0';
    find_ranks(process);
    anchor_clock(process);
}

size_t ch_identity_command_line(char *buffer, size_t size)
{
    return read_small_file("/proc/self/cmdline", buffer, size);
}

void ch_identity_file_stem(const struct ch_record_process *process, char *stem, size_t size)
{
    const char *host = process->host[0] ? process->host : "host";
    if (process->rank == CH_NO_RANK)
        snprintf(stem, size, "%s-%u", host, process->pid);
    else
        snprintf(stem, size, "%s-%u-rank%d", host, process->pid, process->rank);
    for (char *at = stem; *at; at++)
        if (*at == '/' || (unsigned char)*at <= ' ' || (at == stem && *at == '.'))
            *at = '_';
}
