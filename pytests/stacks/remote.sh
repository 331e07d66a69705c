#!/bin/sh
# MPICH's -launcher-exec takes a program, but no arguments for it.
exec "$RDMASIM_COMMAND" ssh "$@"
