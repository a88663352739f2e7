#!/usr/bin/env bash
# Runs the commands in $1 as a user with no privileges, on a machine whose /etc and /usr/local/bin are in ../machine.
# Both are read-only, except through a stand-in for sudo. With --offline as $2, there is no network either.
set -euo pipefail
machine=$(realpath -m ../machine)
if [ ! -e "$machine" ]; then
    mkdir -p "$machine"/{etc,bin}
    printf '%s\n' root:x:0:0::/root:/bin/sh "user:x:1000:1000::$HOME:/bin/bash" >"$machine/etc/passwd"
    for name in alternatives ld.so.cache; do [ ! -e "/etc/$name" ] || cp -R "/etc/$name" "$machine/etc"; done
    cat >"$machine/bin/sudo" <<SH
#!/bin/sh
exec unshare -rm sh -ec 'mount --bind $machine/etc /etc; mount --bind $machine/bin /usr/local/bin; exec "\$@"' sudo "\$@"
SH
    chmod +x "$machine/bin/sudo"
fi
namespaces=-rm
[ "${2:-}" != --offline ] || namespaces=-rmn
exec unshare "$namespaces" sh -ec "
    mount --bind -o ro $machine/etc /etc
    mount --bind -o ro $machine/bin /usr/local/bin
    exec unshare --map-user=1000 --map-group=1000 bash -euo pipefail -c \"\$0\"" "$1"
