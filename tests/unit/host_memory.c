/* What is read of the host's memory and processes under /proc and /sys, from folders that stand for
 * them. */
#include "base/host_memory.h"
#include "memory/neighbours.h"
#include "memory/pageable.h"
#include "tap.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

static char folder[] = "/tmp/cudahook-test-XXXXXX";

/* Makes the folders on its way. */
static void write_file(const char *path, const char *text)
{
    char parent[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0700);
    }
    FILE *file = fopen(path, "w");
    tap_require(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static size_t room_of(const char *memberships)
{
    char text[256];
    snprintf(text, sizeof text, "%s", memberships);
    return ch_host_memory_cgroup_room(folder, text);
}

static void cgroups_of_version_2(void)
{
    const char *const step = "0::/job/step\n";
    write_file("job/step/memory.max", "max\n");
    write_file("job/step/memory.current", "700\n");
    tap_ok(room_of(step) == SIZE_MAX, "a cgroup with no limit sets none");
    write_file("job/step/memory.max", "1000\n");
    tap_equal(room_of(step), 300, "the room is the limit less what is used");
    write_file("job/step/memory.stat",
               "anon 100\nfile 600\nshmem 150\ninactive_file 400\nactive_file 50\n");
    tap_equal(room_of(step), 750, "page cache does not count as used, but shared memory does");
    write_file("job/memory.max", "2000\n");
    write_file("job/memory.current", "1900\n");
    tap_equal(room_of(step), 100, "an ancestor's limit holds too");
    write_file("job/memory.current", "2100\n");
    tap_equal(room_of(step), 0, "a cgroup that is over its limit has no room");
    write_file("job/memory.stat", "inactive_file 5000\n");
    tap_equal(room_of("0::/job\n"), 2000, "more cache than usage gives no more than the limit");
    write_file("memory.max", "90\n");
    write_file("memory.current", "50\n");
    tap_equal(room_of("0::/\n"), 40, "in a container, the limit is at the root");
}

static void cgroups_of_version_1(void)
{
    write_file("memory/job/memory.limit_in_bytes", "1000\n");
    write_file("memory/job/memory.usage_in_bytes", "900\n");
    write_file("memory/job/memory.stat",
               "inactive_file 1\nactive_file 2\ntotal_inactive_file 500\ntotal_active_file 30\n");
    tap_equal(room_of("5:cpu:/other\n4:memory:/job\n"), 630,
              "nor does it count in version 1, with that of the descendants");
    tap_ok(room_of("5:cpu:/job\n") == SIZE_MAX, "other controllers set no limit");
}

static bool has_left_host(void)
{
    return ch_pageable_has_left_host("process", "nodes");
}

/* The process has one mapping, of pages 16 to 1039. Returns whether that page shows. */
static bool shows_when_swapped(const char *access, off_t page)
{
    const uint64_t swapped = UINT64_C(1) << 62, present = UINT64_C(1) << 63;
    long size = sysconf(_SC_PAGESIZE);
    char maps[128];
    snprintf(maps, sizeof maps, "%lx-%lx %s 00000000 00:00 0 \n", 16 * size, 1040 * size, access);
    write_file("process/maps", maps);
    int file = open("process/pagemap", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    tap_require(pwrite(file, &present, 8, (off_t)17 * 8) == 8 &&
                pwrite(file, &swapped, 8, page * 8) == 8 && !close(file));
    return has_left_host();
}

static void pages_under_hmm(void)
{
    tap_ok(has_left_host(), "with no page map, pages may have left the host");
    tap_ok(shows_when_swapped("rw-p", 16), "a mapping's first page is on a GPU");
    tap_ok(shows_when_swapped("rw-p", 1039), "its last page is");
    tap_ok(!shows_when_swapped("r--p", 16), "a page that cannot be written does not matter");
    tap_ok(!shows_when_swapped("rw-s", 16), "a shared page never moves");
    tap_ok(!shows_when_swapped("rw-p", 15) && !shows_when_swapped("rw-p", 1040),
           "present pages, and those outside the mapping, are not on one");
}

static bool shows_on_node(const char *numa_maps)
{
    write_file("process/numa_maps", numa_maps);
    return has_left_host();
}

static void pages_under_ats(void)
{
    write_file("nodes/node0/cpulist", "0-71\n");
    write_file("nodes/node1/cpulist", "\n");
    write_file("nodes/node70/cpulist", "\n");
    tap_ok(!shows_on_node("1000 default anon=7 N0=7 kernelpagesize_kB=64\n"),
           "a node with processors is the host");
    tap_ok(shows_on_node("1000 default anon=7 N0=7\n2000 default anon=9 N0=7 N1=2\n"),
           "one with none is a GPU");
    tap_ok(shows_on_node("1000 default anon=7 N70=7\n"), "whatever its number");
    tap_ok(!shows_on_node("1000 default file=/dev/nvidia-uvm N1=7\n"),
           "the driver's own mappings belong there");
}

static void give_maps(pid_t process, const char *mapped_file)
{
    char path[64], maps[256];
    snprintf(path, sizeof path, "proc/%ld/maps", (long)process);
    snprintf(maps, sizeof maps,
             "1000-2000 r-xp 00000000 08:01 7   /usr/lib/libcuda.so.1\n"
             "2000-3000 rw-s 00000000 00:05 9   %s\n",
             mapped_file);
    write_file(path, maps);
}

static bool has_other_cuda_process(void)
{
    return ch_neighbours_have_other_cuda_process("proc");
}

static void other_users_of_cuda(void)
{
    const pid_t self = getpid(), other = self + 1;
    give_maps(self, "/dev/nvidia-uvm");
    write_file("proc/self/maps", "2000-3000 rw-s 00000000 00:05 9   /dev/nvidia-uvm\n");
    tap_ok(!has_other_cuda_process(), "this process is not another user of CUDA");
    give_maps(other, "/dev/nvidiactl");
    tap_ok(!has_other_cuda_process(), "nor is one that only monitors the GPU");
    write_file("proc/1/status", "");
    tap_ok(!has_other_cuda_process(), "nor one that cannot be looked into");
    give_maps(other, "/dev/nvidia-uvm");
    tap_ok(has_other_cuda_process(), "one with a context is");
    give_maps(self, "/dev/zero");
    tap_ok(!has_other_cuda_process(), "unless this process has no GPU memory to export");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(void)
{
    tap_require(mkdtemp(folder) && !chdir(folder));
    cgroups_of_version_2();
    cgroups_of_version_1();
    pages_under_hmm();
    pages_under_ats();
    other_users_of_cuda();
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return tap_done();
}
