#!/bin/sh
# usage: iser.sh [SERVER]
# tgt serves a disk over iSER, and libiscsi reads from it.
set -e
target=iqn.2025-01.test:disk
initiator=iqn.2025-01.test:initiator
PATH=$PATH:/usr/sbin

# The run's hosts share /dev/shm, so a file can say that the target is ready.
if [ $# = 1 ]; then
    until [ -e /dev/shm/iser.ready ]; do sleep 1; done
    exec iscsi-readcapacity16 -i $initiator "iser://$1/$target/1"
fi

admin() { tgtadm --lld iser "$@"; }

export TGT_IPC_SOCKET=/dev/shm/iser.socket
truncate -s 8M /dev/shm/iser.disk
tgtd --foreground --nr_iothreads 2 --iscsi portal=127.0.0.1:3261 --iser pool_sz_mb=128 &
until admin --op show --mode target 2>/dev/null; do sleep 1; done
admin --op new --mode target --tid 1 --targetname $target
admin --op new --mode logicalunit --tid 1 --lun 1 --backing-store /dev/shm/iser.disk
admin --op bind --mode target --tid 1 --initiator-name $initiator
admin --op bind --mode target --tid 1 --initiator-address ALL
touch /dev/shm/iser.ready
wait
