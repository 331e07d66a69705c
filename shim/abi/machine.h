/*
 * What a simulated host shows in place of the real machine: its CPUs, its huge pages, the CPU's
 * random numbers, and the numbers and times of files. The supervisor keeps this, because processes
 * must agree on it. A question about it takes no virtual time, and is no scheduling point.
 */
#ifndef SHIM_ABI_MACHINE_H
#define SHIM_ABI_MACHINE_H

#include "traces/base/basics.h"

enum {
    MAX_CPUS = 256,
    CPUS_PER_WORD = 64,
    HUGE_PAGE_BYTES = 2 << 20,
    MAX_HUGE_PAGES = 24 << 10, /* three quarters of a host's memory */
};

/*
 * Programs find a hugetlbfs at the first path. The preload leads them to the second, a tmpfs that
 * it knows by its number of inodes.
 */
#define HUGE_FOLDER "/dev/hugepages"
#define REAL_HUGE_FOLDER "/dev/shm/.hugepages"
enum { HUGE_FOLDER_INODES = 1000003 };

/* It replaces the byte 0x0f of an instruction that the preload must emulate. It raises SIGSEGV. */
enum { TRAPPING_OPCODE = 0xf4 /* hlt */ };

struct cpu_mask {
    uint64_t words[MAX_CPUS / CPUS_PER_WORD];
};

static inline bool cpu_mask_has(const struct cpu_mask *mask, unsigned cpu)
{
    return mask->words[cpu / CPUS_PER_WORD] >> cpu % CPUS_PER_WORD & 1;
}

/* The part of a file's status that depends on the real machine. Times are on CLOCK_REALTIME. */
struct file_status {
    uint64_t device, inode, size, links, mode;
    uint64_t modified_ns, changed_ns;
};

/* Each names its member of struct machine_question. */
enum machine_question_kind {
    ASK_GET_AFFINITY, /* affinity, whose mask is filled in */
    ASK_SET_AFFINITY, /* affinity */
    ASK_FILE_STATUS,  /* file: the real status, which is replaced */
    ASK_FILE_REMOVED, /* file. Its last name has gone, so its inode number may be used again */
    ASK_ENTRIES,      /* entries: what getdents64 gave, whose inode numbers are replaced */
    ASK_CODE_MAPPED,  /* code. It may hold instructions that show the real CPU */
    ASK_PROC_OPENED,  /* proc_file. Gives 1 if the copy was filled, to take the place of the file */
    ASK_KINDS
};

struct machine_question {
    uint64_t kind;
    union {
        struct {
            uint64_t tid; /* 0: the caller */
            struct cpu_mask mask;
        } affinity;
        struct file_status file;
        struct {
            uint64_t fd, mode, device, address, bytes; /* the first three are the folder's */
        } entries;
        struct {
            uint64_t start, end;
            uint64_t is_of_file, fd, offset, protection, flags; /* the arguments of an mmap() */
        } code;
        struct {
            uint64_t fd, copy_fd;
        } proc_file;
    };
};

struct machine_view {
    /* The supervisor writes these at each hand-off. */
    uint32_t cpu_count, cpu;        /* the second is the one that the running thread is on */
    uint32_t numa_nodes, numa_node; /* likewise */
    uint64_t huge_pages;
    uint64_t random_key; /* from the seed and the running thread */

    struct machine_question question;
};

#endif
