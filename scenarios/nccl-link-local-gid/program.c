/* Two ends that take GID index 1. */
#include "common.h"

void serve(void)
{
    open_device();
    if (!fixed)
        want.gid_index = 1;
    connect_qp();
}

void call(void)
{
    serve();
}
