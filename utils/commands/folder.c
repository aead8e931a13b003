#include "commands/folder.h"

#include "base/hash.h"
#include "base/vector.h"
#include "record/identity.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* A batch script, and a job step of one task, have a rank of Slurm's but no others beside them. */
static int find_rank(const struct ch_record_process *self)
{
    bool is_step = *variable("SLURM_STEP_ID") && strtol(variable("SLURM_NTASKS"), NULL, 10) > 1;
    bool has_launcher = *variable("LOCAL_RANK") || *variable("PMIX_RANK") ||
                        *variable("PMI_RANK") || *variable("OMPI_COMM_WORLD_RANK");
    return *variable("SLURM_PROCID") && !is_step && !has_launcher ? CH_NO_RANK : self->rank;
}

/* Something that the ranks of one job share, and that another job has not; or "". */
static void find_job(char *job, size_t size)
{
    static const char *const names[] = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID"};
    const char *torch = variable("TORCHELASTIC_RUN_ID");
    const char *id = strcmp(torch, "none") ? torch : "";
    bool is_local_torch =
        *torch && !strcmp(variable("WORLD_SIZE"), variable("LOCAL_WORLD_SIZE")) && !*id;
    for (size_t i = 0; !*id && !*torch && i < CH_COUNT_OF(names); i++)
        id = variable(names[i]);
    if (*id)
        snprintf(job, size, "%08x", (unsigned)ch_hash_text(id));
    else if (*variable("SLURM_STEP_ID") && !is_local_torch)
        snprintf(job, size, "%.20s.%.20s", variable("SLURM_JOB_ID"), variable("SLURM_STEP_ID"));
    else if (*torch && !is_local_torch)
        snprintf(job, size, "%.40s-%.8s", variable("MASTER_ADDR"), variable("MASTER_PORT"));
    else
        *job = '\0';
}

static ch_status fail_to_create(const char *name)
{
    return ch_fail(CH_ESYSTEM, "cannot write to the folder %.300s (%s): name another with -o", name,
                   strerror(errno));
}

/* Whether it worked shows when the folder is opened. */
static void create_with_parents(char *name)
{
    for (char *slash = strchr(name + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(name, 0777);
        *slash = '/';
    }
}

static ch_status create_given(struct ch_folder *folder, const char *given)
{
    if (snprintf(folder->name, PATH_MAX, "%s", given) >= PATH_MAX)
        return ch_fail(CH_EINVAL, "the name of the folder is too long");
    create_with_parents(folder->name);
    return !mkdir(folder->name, 0777) || errno == EEXIST ? CH_OK : fail_to_create(folder->name);
}

/* The ranks of one job may run different programs, so only a lone one lends its name. */
static ch_status create_named(struct ch_folder *folder, const char *program)
{
    char word[64], name[128];
    folder->is_named_by_us = true;
    if (folder->rank >= 0) {
        find_job(word, sizeof word);
        if (!*word)
            snprintf(word, sizeof word, "%d", (int)getppid());
        snprintf(name, sizeof name, "cudahook-job-%s", word);
        return create_given(folder, name);
    }
    snprintf(word, sizeof word, "%s", strrchr(program, '/') ? strrchr(program, '/') + 1 : program);
    for (char *at = word; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '.' || *at == '-' ? *at : '_';
    for (unsigned number = 1;; number++) {
        snprintf(folder->name, PATH_MAX, "cudahook-%s-%u", word, number);
        if (mkdir(folder->name, 0777) == 0)
            return CH_OK;
        if (errno != EEXIST)
            return fail_to_create(folder->name);
    }
}

ch_status ch_folder_open(struct ch_folder *folder, const char *given, const char *program)
{
    struct ch_record_process self;
    char job[64];
    ch_identity_describe(&self);
    find_job(job, sizeof job);
    *folder = (struct ch_folder){
        .rank = find_rank(&self), .rank_count = self.rank_count, .descriptor = -1};
    snprintf(folder->job, sizeof folder->job, "%s of %u ranks\n", job, self.rank_count);
    CH_TRY(given ? create_given(folder, given) : create_named(folder, program));
    if (!realpath(folder->name, folder->path) || access(folder->path, W_OK) != 0)
        return fail_to_create(folder->name);
    folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder->descriptor < 0 ? fail_to_create(folder->name) : CH_OK;
}

bool ch_folder_has_run(const struct ch_folder *folder)
{
    DIR *listing = opendir(folder->path);
    bool has_run = false;
    for (struct dirent *entry; listing && !has_run && (entry = readdir(listing));)
        has_run = !fnmatch("*" CH_STORE_SUFFIX, entry->d_name, FNM_PERIOD);
    if (listing)
        closedir(listing);
    return has_run;
}
