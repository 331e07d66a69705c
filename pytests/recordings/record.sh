#!/bin/bash
# Records the cases of programs/mishaps.c on Soft-RoCE, and leaves scrubbed traces in OUT.
# usage: rdmasim lab -- record.sh BUILD OUT [NAME...]
set -eu
build=$(realpath "$1") out=$(realpath "$2")
shift 2
wanted=" $* "
cd "$(mktemp -d)"
cp "$build/programs/mishaps" "$build/lib/librdmasim.so" .
echo 192.0.2.1 >peer
printf '%s\n' 64 1024 4090 >slots

preloaded() {
    local name=$1
    shift
    timeout "${SECONDS_ALLOWED:-15}" env LD_PRELOAD="$PWD/librdmasim.so" MISHAP=1 \
        RDMASIM_TRACE="$name.trace" RDMASIM_TRACE_ENV=PEER,BYTES ./mishaps "$@" || echo "$name: status $?"
}

# record NAME CASE SERVER...: runs one client after another, each with its SERVER.
record() {
    local name=$1 case=$2 role=client
    shift 2
    [[ $wanted == "  " || $wanted == *" $name "* ]] || return 0
    SECONDS_ALLOWED=${SERVER_SECONDS:-${SECONDS_ALLOWED:-15}} \
        preloaded "$name-server" "${SERVER_CASE:-$case}" buggy &
    timeout 30 sh -c 'until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done'
    for server in "$@"; do
        preloaded "$name-$role" "$case" buggy "$server"
        role=client2
    done
    wait
    sleep 0.3 # for a daemon
}

for case in too-long growing daemon worker assertion late-receive offset early-dereg deadline \
    lost-wakeup killed shared-memory; do
    record $case $case 192.0.2.1
done
record second-client second-client 192.0.2.1 192.0.2.1
record peer-file too-long @peer
PEER=192.0.2.1 record peer-variable too-long =PEER
SERVER_CASE=growing SERVER_SECONDS=12 record stuck killed 192.0.2.1
BYTES=300 record size size 192.0.2.1
SECONDS_ALLOWED=60 RDMASIM_TRACE_LIMIT=64K record flight late-deadline 192.0.2.1

ip link add dummy1 type dummy
ip address add 192.0.3.1/24 dev dummy1
ip link set dummy1 up
rdma link add rxe1 type rxe netdev dummy1
record second-device second-device 192.0.3.1
rdma link delete rxe1
ip link delete dummy1

"$build/bin/rdmasim" scrub ./*.trace* --out "$out"
