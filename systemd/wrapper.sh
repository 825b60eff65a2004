#!/usr/bin/env bash
# The `dormouse` command of a machine that runs the service: it acts on the service's home, as its user.
set -euo pipefail

program=/opt/dormouse/current/bin/dormouse
home=/var/lib/dormouse

# The demo, help, completion (which has no words) and a home that the caller names are the caller's own business.
if [[ $# -eq 0 || $1 == demo || -n ${DORMOUSE_HOME:-} ]]; then
    exec "$program" "$@"
fi
for word in "$@"; do
    case $word in
        --home | --home=* | -h | --help | --version | --*-completion) exec "$program" "$@" ;;
    esac
done

user=$(stat -c %u "$home")
group=$(stat -c %g "$home")
if ((EUID == user)); then
    DORMOUSE_HOME=$home exec "$program" "$@"
elif ((EUID == 0)); then
    HOME=$home DORMOUSE_HOME=$home exec setpriv --reuid="$user" --regid="$group" --clear-groups "$program" "$@"
elif command -v sudo >/dev/null; then
    # Secrets pass by name, so that they never show in a list of processes.
    export DORMOUSE_HOME=$home
    names=$(compgen -e DORMOUSE_ | paste -sd,)
    exec sudo --user="#$user" --preserve-env="$names" -- "$program" "$@"
fi
echo "Error: the service's agents belong to its own user. Run this as root, or name another home with --home." >&2
exit 2
