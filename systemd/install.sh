#!/usr/bin/env bash
# Installs this checkout as a systemd service, or upgrades one. Agents and secrets are left as they are.
set -euo pipefail
umask 022

usage="Usage: sudo systemd/install.sh [--python PATH] [--prefix DIR]
  --python PATH  A Python from 3.11 to 3.13. Default: the newest in /usr/bin or /usr/local/bin.
  --prefix DIR   A trial: every file, and the list of users, goes under DIR, and nothing is started."

fail() {
    echo "Error: $1" >&2
    exit 2
}

is_fit() {
    "$1" -c 'import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null
}

find_python() {
    for candidate in /usr/{,local/}bin/python3.{13,12,11}; do
        if is_fit "$candidate"; then
            echo "$candidate"
            return
        fi
    done
}

prefix=
python=
while (($#)); do
    case $1 in
        --prefix | --python)
            [[ -n ${2:-} ]] || fail "$1 needs a value."
            if [[ $1 == --prefix ]]; then prefix=$(realpath -m "$2"); else python=$2; fi
            shift 2
            ;;
        -h | --help)
            echo "$usage"
            exit
            ;;
        *) fail "Unknown option $1."$'\n'"$usage" ;;
    esac
done
prefix=${prefix%/}

[[ $prefix =~ ^[A-Za-z0-9/._-]*$ ]] || fail "The prefix may hold only letters, digits and / . _ -"
((EUID == 0)) || fail "Run this as root: sudo $0"
for program in systemctl systemd-sysusers setpriv; do
    command -v "$program" >/dev/null || fail "$program is missing. This script needs systemd and util-linux."
done
[[ -n $prefix || -d /run/systemd/system ]] || fail "systemd does not run this machine. See docs/guides/deploy.md."
python=${python:-$(find_python)}
is_fit "$python" || fail "Python 3.11 to 3.13 is needed, with venv (Debian: python3-venv). Name one with --python."
case $("$python" -c 'import sys; print(sys.base_prefix)') in
    /home/* | /root/*) fail "$python lives in a home folder, which the service cannot see. Name another with --python." ;;
esac

checkout=$(dirname "$(dirname "$(realpath "$0")")")
programs=$prefix/opt/dormouse
home=$prefix/var/lib/dormouse
wrapper=$prefix/usr/local/bin/dormouse

# A release is built beside the running one, so a failed upgrade changes nothing.
mkdir -p "$programs"
release=$(mktemp -d "$programs/release-XXXXXX")
build=$(mktemp -d)
trap 'rm -rf "$build"; [[ $programs/current -ef $release ]] || rm -rf "$release"' EXIT
chmod 755 "$release"
export PIP_DISABLE_PIP_VERSION_CHECK=1
echo "Installing Dormouse and its locked dependencies in $programs"
"$python" -m venv "$build"
"$build/bin/pip" install --quiet --require-hashes -r "$checkout/requirements/build.txt"
(cd "$checkout" && "$build/bin/python" -m hatchling build --target wheel --directory "$build/dist" >/dev/null)
"$python" -m venv "$release"
"$release/bin/pip" install --quiet --require-hashes -r "$checkout/requirements/runtime.txt"
"$release/bin/pip" install --quiet --no-deps --no-index "$build"/dist/*.whl
"$release/bin/dormouse" --version

place() {
    sed -E "s#/(opt|etc|var/lib)/dormouse#$prefix&#g" "$checkout/systemd/$1" >"$build/$1"
    install -D -m "$2" "$build/$1" "$3"
}
place dormouse.sysusers 644 "$prefix/etc/sysusers.d/dormouse.conf"
systemd-sysusers ${prefix:+--root="$prefix"} dormouse.conf
if [[ -n $prefix ]]; then
    account=$(grep '^dormouse:' "$prefix/etc/passwd")
else
    account=$(getent passwd dormouse)
fi
IFS=: read -r _ _ user group _ <<<"$account"
mkdir -p "$(dirname "$home")"
install -d -m 700 -o "$user" -g "$group" "$home"
install -d -m 700 "$prefix/etc/dormouse"
place dormouse.service 644 "$prefix/etc/systemd/system/dormouse.service"
place dormouse@.service 644 "$prefix/etc/systemd/system/dormouse@.service"
place wrapper.sh 755 "$wrapper"

# The old daemon imports some modules late, so it stops before its files go.
if [[ -z $prefix ]]; then
    systemctl daemon-reload
    mapfile -t others < <(systemctl list-units --plain --no-legend --state=active,activating 'dormouse@*.service' |
        cut -d' ' -f1)
    systemctl stop dormouse.service "${others[@]}"
fi
ln -sfn "$release" "$programs/current"
find "$programs" -mindepth 1 -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
systemctl ${prefix:+--root="$prefix"} --quiet enable dormouse.service

if [[ -n $prefix ]]; then
    echo "Installed under $prefix; nothing was started. The command is $wrapper"
else
    systemctl start dormouse.service "${others[@]}"
    echo "Dormouse is running. Make an agent with \`dormouse spawn NAME\`; read its log with \`journalctl -fu dormouse\`."
fi
