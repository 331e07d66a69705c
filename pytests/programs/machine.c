/* usage: machine CASE. Each prints what it can learn of its host, as key=value lines. */
#include <cpuid.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <immintrin.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "cases.h"

enum { HUGE_PAGE = 2 << 20 };

/* What an uninitialised variable of main() or of its callees might hold. */
static uint64_t stack_hash;

static __attribute__((constructor)) void hash_stack(void)
{
    const volatile uint64_t *word = __builtin_frame_address(0);

    for (int i = -2048; i < 32; i++)
        stack_hash = stack_hash * 31 + word[i];
}

/* Under simulation these instructions work whether or not the real CPU has them. */
static __attribute__((target("rdrnd,rdseed"))) void randomness(void)
{
    const uint64_t *given = (const uint64_t *)getauxval(AT_RANDOM);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0), good = 0;
    unsigned long long wide;
    unsigned middle;
    unsigned short narrow;
    jmp_buf jump;

    __asm__("mov %%fs:0x28, %0" : "=r"(wide));
    printf("canary=%llx\nstack=%lx\n", wide, stack_hash);
    good += _rdrand64_step(&wide) + _rdseed32_step(&middle) + _rdrand16_step(&narrow);
    printf("good=%d\nrdrand=%llx,%x\nrdseed=%x\n", good, wide, narrow, middle);
    printf("auxv=%lx,%lx\n", given[0], given[1]);
    if (!setjmp(jump))
        printf("guard=%lx\n", jump[0].__jmpbuf[7]);
    if (!bind(fd, (struct sockaddr *)&name, sizeof(sa_family_t)) &&
        !getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof(name)}))
        printf("autobind=%s\n", name.sun_path + 1);
}

/* The bytes of RDRAND, and of CPUID, in other instructions. */
static void lookalikes(void)
{
    uint32_t first, second;

    __asm__ volatile("mov $0x72f0c70f, %0; mov $0x9090a20f, %1" : "=r"(first), "=r"(second));
    printf("constants=%x,%x\n", first, second);
}

static void print_file(const char *path)
{
    char line[512];
    FILE *file = fopen(path, "r");

    while (fgets(line, sizeof(line), file))
        fputs(line, stdout);
    fclose(file);
}

static struct stat print_status(const char *name, int fd)
{
    struct stat status;

    fstat(fd, &status);
    printf("%s=%lu,%lu,%ld.%ld,%ld,%ld\n", name, status.st_dev, status.st_ino, status.st_mtime,
           status.st_mtim.tv_nsec, status.st_ctim.tv_nsec, status.st_atim.tv_nsec);
    return status;
}

/* In the current folder. */
static void files(void)
{
    int ends[2], fd = open("file", O_CREAT | O_RDWR, 0600);
    struct statvfs system;
    struct stat linked;

    (void)!pipe(ends);
    print_status("pipe", ends[0]);
    print_status("socket", socket(AF_UNIX, SOCK_STREAM, 0));
    print_status("memfd", memfd_create("test", 0));
    (void)!pwrite(fd, "a", 1, 0);

    struct stat first = print_status("file", fd);

    (void)!pwrite(fd, "b", 1, 0);
    printf("newer=%d\n", print_status("rewritten", fd).st_mtim.tv_nsec > first.st_mtim.tv_nsec);
    (void)!link("file", "link");
    stat("link", &linked);
    printf("linked=%d\nftok=%x\n", linked.st_ino == first.st_ino, ftok("file", 1));

    DIR *folder = opendir(".");

    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, "file") == 0)
            printf("listed=%d\n", entry->d_ino == first.st_ino);
    closedir(folder);
    unlink("link");
    unlink("file");
    printf("kept=%d\n", print_status("removed", fd).st_ino == first.st_ino);
    close(fd);
    printf("reused=%d\n", print_status("next", creat("next", 0600)).st_ino == first.st_ino);

    struct shmid_ds segment;

    shmctl(shmget(IPC_PRIVATE, 1, 0600), IPC_STAT, &segment);
    printf("segment=%ld\n", segment.shm_ctime);
    statvfs(".", &system);
    printf("free=%lu,%lu\n", system.f_bavail, system.f_ffree);
    print_file("/proc/self/stat");
    print_file("/proc/self/statm");
    print_file("/proc/self/status");
    print_file("/proc/self/mountinfo");
}

static int pin(pid_t tid, int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    return sched_setaffinity(tid, sizeof(set), &set) ? errno : 0;
}

static __attribute__((target("rdpid"))) void *print_cpu(void *name)
{
    unsigned a, b, c, d, in_tsc;
    cpu_set_t set;

    sched_getaffinity(0, sizeof(set), &set);
    __rdtscp(&in_tsc);
    __cpuid(1, a, b, c, d);
    printf("%s=%d of %d, %u %u %u\n", (const char *)name, sched_getcpu(), CPU_COUNT(&set), in_tsc,
           _rdpid_u32(), b >> 24);
    return NULL;
}

static void cpus(void)
{
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_attr_t attributes;
    pthread_t thread;
    cpu_set_t set;

    printf("count=%ld\nvectors=%d\n", count,
           ibv_open_device(ibv_get_device_list(NULL)[0])->num_comp_vectors);
    print_cpu("first");
    printf("absent=%d\nnobody=%d\n", pin(0, (int)count), pin(1 << 20, 0));
    pin(0, (int)count - 1);
    print_cpu("pinned");
    pthread_create(&thread, NULL, print_cpu, "inherited");
    pthread_join(thread, NULL);
    CPU_ZERO(&set);
    CPU_SET(1, &set);
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(set), &set);
    pthread_create(&thread, &attributes, print_cpu, "given");
    pthread_join(thread, NULL);
    fflush(stdout);
    execlp("grep", "grep", "Cpus_allowed_list", "/proc/self/status", NULL);
}

/* The request was for one byte more than a page, so all of a second page must be there. */
static void use(const char *way, char *memory)
{
    static struct ibv_pd *pd;
    int error = errno;

    pd = pd ?: ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
    if (memory == MAP_FAILED) {
        printf("%s=%s\n", way, strerrorname_np(error));
        return;
    }
    memory[2 * HUGE_PAGE - 1] = 1;
    printf("%s=%s\n", way,
           (uintptr_t)memory % HUGE_PAGE == 0 &&
                   ibv_reg_mr(pd, memory, (size_t)2 * HUGE_PAGE, IBV_ACCESS_LOCAL_WRITE)
               ? "works"
               : "bad");
}

static char *map(int flags, int fd)
{
    return mmap(NULL, HUGE_PAGE + 1, PROT_READ | PROT_WRITE, flags, fd, 0);
}

static void huge_pages(void)
{
    const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB;

    use("anonymous", map(anonymous, -1));
    use("gigantic", map(anonymous | 30 << MAP_HUGE_SHIFT, -1));
    use("memfd", map(MAP_SHARED, memfd_create("test", MFD_HUGETLB)));
    use("file", map(MAP_SHARED, open("/dev/hugepages/test", O_CREAT | O_RDWR, 0600)));

    int id = shmget(IPC_PRIVATE, HUGE_PAGE + 1, IPC_CREAT | 0600 | SHM_HUGETLB);

    use("shm", id < 0 ? MAP_FAILED : shmat(id, NULL, 0));
}

/* Makes the code `rdrand %rax; ret` and runs it, in pages with these rights. */
static void generate(int first_rights, int later_rights)
{
    static const uint8_t code[] = {0x48, 0x0f, 0xc7, 0xf0, 0xc3};
    void *page = mmap(NULL, sizeof(code), first_rights, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(page, code, sizeof(code));
    if (later_rights != first_rights)
        mprotect(page, sizeof(code), later_rights);
    ((uint64_t(*)(void))page)();
}

static void generates_then_seals(void)
{
    generate(PROT_READ | PROT_WRITE, PROT_READ | PROT_EXEC);
}

static void generates_in_place(void)
{
    generate(PROT_READ | PROT_WRITE | PROT_EXEC, PROT_READ | PROT_WRITE | PROT_EXEC);
}

static long ns_to_yield(long leftover)
{
    struct timespec before, after;

    close(dup(STDIN_FILENO)); /* some work, so that both waits begin alike */
    clock_gettime(CLOCK_MONOTONIC, &before);
    syscall(SYS_sched_yield, leftover);
    clock_gettime(CLOCK_MONOTONIC, &after);
    return after.tv_nsec - before.tv_nsec;
}

/* sched_yield() has no argument, so its first register holds whatever was left there. */
static void yields(void)
{
    int simulated = socket(AF_INET, SOCK_DGRAM, 0);

    printf("after_socket=%ld\n", ns_to_yield(simulated));
    printf("after_other=%ld\n", ns_to_yield(simulated + 1));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(randomness),
        CASE(lookalikes),
        CASE(files),
        CASE(cpus),
        CASE(huge_pages),
        CASE(generates_then_seals),
        CASE(generates_in_place),
        CASE(yields),
    };

    return run_case(cases, COUNT(cases), argv[1]);
}
