#!/bin/sh
# `dormouse run` under a restart policy. Docker restarts on every exit code, and a restart cannot mend wrong
# settings (exit 2). So the container then stays up, unhealthy, where `exec` can reach its home.

stopping=
trap 'stopping=1; kill -TERM "$child"' TERM INT

dormouse run "$@" &
child=$!
wait "$child"
status=$?
if [ -n "$stopping" ]; then
    wait "$child" # the signal cut the first wait short
    exit
fi
[ "$status" -eq 2 ] || exit "$status"

sleep infinity &
child=$!
echo "Dormouse is not running. Mend the settings, then start the container again." >&2
wait "$child"
exit 2
