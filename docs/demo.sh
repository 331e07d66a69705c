#!/usr/bin/env bash
# usage: demo.sh BUILD_FOLDER
# The README's example: a pass, an injected failure, and its replay.
set -euo pipefail
PATH=$1/bin:$PATH
trace=$1/demo.trace
rping=(rping -s -C 10 -V ::: rping -c -a host1 -C 10 -V)

# usage: step EXPECTED_STATUS COMMAND...
step() {
    local expected=$1 status=0 word
    shift
    printf '\n$'
    for word in "$@"; do
        if [[ $word == *' '* ]]; then printf " '%s'" "$word"; else printf ' %s' "$word"; fi
    done
    echo
    "$@" </dev/null || status=$?
    ((status == expected))
}

step 0 rdmasim run -- "${rping[@]}"
step 1 rdmasim run --trace "$trace" --fault 'stale-buffer host=1 op=read when=3' -- "${rping[@]}"
step 1 rdmasim replay --yes "$trace"
