/*
 * Ends in the same way, through one helper and after the same call, from either of two sites.
 *
 * usage: two_sites exit|abort first|second
 *
 * With no arguments it lists the devices, makes one more call, and opens none.
 */
#include <stdlib.h>
#include <string.h>

#include "loopback.h"

static char memory[64];
static volatile int site;

static __attribute__((noinline)) void give_up(const char *how)
{
    if (strcmp(how, "abort") == 0)
        abort();
    if (site)
        exit(3);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return !ibv_get_device_list(NULL) || ibv_fork_init();
    open_device(4, memory, sizeof(memory));
    site = strcmp(argv[2], "first") == 0;
    if (site)
        give_up(argv[1]);
    site = 2;
    give_up(argv[1]);
    return 0;
}
