/* The start of the recorder, which is the preload with the device backend alone. See start.c. */
#include "shim/device/device.h"

__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    backend = device_backend_start(argv, environment);
}
