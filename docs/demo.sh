#!/usr/bin/env bash
# usage: demo.sh BUILD_FOLDER
# The README's example: a race is found, named with its source line, and replayed.
set -euo pipefail
build=$(realpath "$1")
PATH=$build/bin:$PATH
mkdir -p "$build/demo"
cp "$(dirname "$0")/tutorial/square.c" "$build/demo"
cd "$build/demo"

# usage: step EXPECTED_STATUS COMMAND...
step() {
    local expected=$1 status=0
    shift
    printf '\n$ %s\n' "$*"
    "$@" </dev/null || status=$?
    if ((status != expected)); then
        echo "demo: that command exited with status $status, and $expected was expected" >&2
        exit 1
    fi
}

step 0 cc -g -o square square.c -lrdmacm -libverbs
step 1 rdmasim explore --runs 10 --trace bug.trace -- ./square ::: ./square host1
step 1 rdmasim replay --yes bug.trace
printf '\nThe hang above is the bug that the demo looks for. docs/tutorial.md fixes it.\n'
