/* `rdmasim lab`: runs any command in the guest that has Soft-RoCE. */
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/cli/options.h"
#include "sim/lab/guest.h"
#include "sim/lab/lab.h"

int lab_main(char **words)
{
    struct options options = default_options(FOR_LAB);
    char **command = read_options(&options, words, NULL, NULL);

    if (!command || !command[0])
        die("give a command: rdmasim lab -- COMMAND");
    if (!lab_is_here()) {
        /* The shared file system cannot truncate a file that has no name, which pytest does. */
        setenv("TMPDIR", "/dev/shm", true);
        return guest_run(command, NEVER);
    }
    execvp(command[0], command);
    die("cannot run %s: %s", command[0], strerror(errno));
}
