/*
 * The preload's start: it picks the backend. The library is linked with -z initfirst, so this runs
 * before the constructor of any other library, libc included.
 */
#include <string.h>

#include "shim/abi/protocol.h"
#include "shim/device/device.h"
#include "shim/sim/sim.h"

__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    const char *version = environment_value(environment, SIM_VARIABLE);

    if (version && strcmp(version, SIM_VERSION) != 0)
        give_up("librdmasim.so and the rdmasim command are from different builds");
    backend =
        version ? sim_backend_start(argv, environment) : device_backend_start(argv, environment);
}
