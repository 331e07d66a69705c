#!/bin/sh
# Starts its own server, and a client once that has had time to listen.
set -e
ibv_rc_pingpong -g 1 -n 20 &
sleep 1
ibv_rc_pingpong -g 1 -n 20 "$(hostname)" || { kill $!; exit 1; }
wait $!
echo both ended
