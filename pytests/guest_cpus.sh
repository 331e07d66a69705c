#!/bin/sh
# usage: guest_cpus.sh 1|2 [COMMAND...]
# Inside the Soft-RoCE guest, sets how many CPUs are online, and then runs COMMAND.
#
# Under emulation, starting a process costs about a third as much with one CPU and fixed addresses:
# QEMU reuses the code that it has translated, and no CPU waits for the other. Two processes that
# both poll need two CPUs, and those tests also keep address randomization.
set -eu
if [ "$(cat /proc/sys/kernel/hostname)" != lab ] || [ ! -e /sys/class/net/dummy0 ]; then
    echo "guest_cpus.sh: this is not the guest; run it under: rdmasim lab --" >&2
    exit 2
fi
echo $(($1 - 1)) >/sys/devices/system/cpu/cpu1/online
echo $((($1 - 1) * 2)) >/proc/sys/kernel/randomize_va_space
shift
exec "$@"
