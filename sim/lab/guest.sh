#!/bin/sh
# The guest's first process, under busybox. It runs its arguments in the machine's own file system.
# Ports: 2, control; 3, 4 and 5, the standard streams.
set -e
mkdir /host
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose root /host
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
mkdir /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount --rbind /dev /host/dev
# shellcheck disable=SC3045
ulimit -l unlimited
hostname lab

# A device for programs that are run without rdmasim.
ip link set lo up
ip addr add 192.0.2.1/24 dev dummy0
ip link set dummy0 up
chroot /host /usr/bin/env PATH=/usr/sbin:/usr/bin:/sbin:/bin rdma link add rxe0 type rxe netdev dummy0

port=$(echo /dev/vport*p2)
port=${port%2}
exec 3<>"${port}2"
mkfifo /in /out /err
cat "${port}3" >/in &
cat /out >"${port}4" &
copiers=$!
cat /err >"${port}5" &
copiers="$copiers $!"
setsid chroot /host "$@" </in >/out 2>/err 3<&- &
job=$!
(while read -r signal; do kill "-$signal" "-$job"; done <&3) &
echo ready >&3
status=0
wait $job || status=$?
killall5 -9 || true
# shellcheck disable=SC2086
wait $copiers || true
sync
echo "exit $status" >&3
sleep 86400
