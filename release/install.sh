#!/bin/sh
# Installs interpreter on Linux or macOS. It changes nothing unless every check passes.
set -eu

usage() {
    cat <<'TEXT'
usage: install.sh --key KEY --from SOURCE [--version VERSION] [--dir FOLDER] [--short-name] [--rebuilder KEYID]...

  --key         the release's minisign public key, or a file holding it; get it apart from the download
  --from        the URL or folder of a release
  --version     install this version or nothing
  --dir         where to install (default: ~/.local/bin)
  --short-name  also install the name `i`
  --rebuilder   also fetch this rebuilder's countersignature; from a folder, all are copied
TEXT
}

fail() {
    printf 'install.sh: %s. Nothing was changed.\n' "$1" >&2
    exit 1
}

matches() {
    case $1 in *[![:graph:]]*) return 1 ;; esac
    printf '%s\n' "$1" | LC_ALL=C grep -Eqx "$2"
}

read_arguments() {
    key='' from='' version='' dir='' short_name='' rebuilders=''
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help) usage && exit ;;
        --short-name) short_name=yes && shift && continue ;;
        --key | --from | --version | --dir | --rebuilder) [ -n "${2:-}" ] || fail "$1 needs a value" ;;
        *) fail "$1 is not an option; see --help" ;;
        esac
        case $1 in
        --key) key=$2 ;;
        --from) from=${2%/} ;;
        --version) version=${2#v} ;;
        --dir) dir=$2 ;;
        --rebuilder)
            matches "$2" '[0-9A-F]{16}' || fail "--rebuilder takes a key id of 16 upper-case hex digits"
            rebuilders="$rebuilders $2"
            ;;
        esac
        shift 2
    done
    if [ -z "$key" ] || [ -z "$from" ]; then fail "--key and --from are required; see --help"; fi
    if [ -f "$key" ]; then key=$(tr -d '\r' <"$key" | grep . | tail -n 1); fi
    matches "$key" 'RW[Q-T][A-Za-z0-9+/]{53}' || fail "--key is neither a minisign public key nor a file holding one"
    [ -z "$version" ] || matches "$version" "$VERSION" || fail "--version takes a number such as 1.2.3"
    dir=${dir:-$HOME/.local/bin}
    case $dir in /*) ;; *) dir=$PWD/$dir ;; esac
    case $from in
    http://* | https://*)
        remote=yes
        command -v curl >/dev/null || fail "curl is not on PATH; install it, or download the release into a folder"
        case $version:$from in ?*:*/releases/latest/download) from=${from%/latest/download}/download/v$version ;; esac
        ;;
    *)
        remote=''
        case $from in /*) ;; *) from=$PWD/$from ;; esac
        [ -d "$from" ] || fail "$from is neither a URL nor a folder; check --from"
        ;;
    esac
}

this_target() {
    case $(uname -s)/$(uname -m) in
    Linux/x86_64) echo x86_64-unknown-linux-gnu ;;
    Linux/aarch64 | Linux/arm64) echo aarch64-unknown-linux-gnu ;;
    Darwin/arm64) echo aarch64-apple-darwin ;;
    Darwin/x86_64) echo x86_64-apple-darwin ;;
    *) fail "there is no binary for $(uname -sm); build from source, or on Windows use install.ps1" ;;
    esac
}

# fetch NAME PATH MAX_BYTES is false if the source has no such file. Any other trouble is fatal.
fetch() {
    if [ -n "$remote" ]; then
        # A redirect may not leave HTTPS.
        status=$(curl -q --silent --show-error --globoff --location --proto-redir "=https,${from%%:*}" \
            --connect-timeout 30 --speed-limit 1 --speed-time 60 --max-filesize "$3" \
            --write-out '%{http_code}' --output "$2" "$from/$1") || fail "could not download $from/$1"
        case $status in
        200) ;;
        403 | 404) rm -f "$2" && return 1 ;;
        *) fail "$from/$1 answered with HTTP $status; try again later" ;;
        esac
    else
        [ -f "$from/$1" ] || return 1
        head -c "$(($3 + 1))" "$from/$1" >"$2" || fail "could not copy $from/$1"
    fi
    [ "$(($(wc -c <"$2")))" -le "$3" ] || fail "$1 is larger than $3 bytes; do not use this source"
}

proof() { fetch "$1" "$work/proofs/$1" 1048576; }
missing() { fail "$from has no $1; check --from and --version"; }

# field NAME OBJECT. Enough of JSON for a manifest whose signature holds: no value has a space, comma or brace.
field() { printf '%s\n' "$2" | tr '{},' '[\n*]' | sed -n "s/^\"$1\"://p" | tr -d '"'; }

check_manifest() {
    for name in manifest.json manifest.json.minisig; do proof "$name" || missing "$name"; done
    minisign -V -q -H -P "$key" -m "$work/proofs/manifest.json" ||
        fail "the manifest is not signed by that key; check the key, or do not use this source"
    manifest=$(tr -d ' \t\r\n' <"$work/proofs/manifest.json")
    top=$(printf '%s\n' "$manifest" | sed 's/"files":\[[^]]*]//')
    offered=$(field version "$top") expires=$(field expires "$top")
    if [ "$(field format "$top") $(field name "$top")" != "1 interpreter" ] || ! matches "$offered" "$VERSION" ||
        ! matches "$expires" '[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}Z'; then
        fail "this installer cannot read that manifest; use the one from the same release"
    fi
    [ "${version:-$offered}" = "$offered" ] || fail "$from holds version $offered, not $version; check --from"
    if [ "$(printf %s "$expires" | tr -cd 0-9)" -le "$(date -u +%Y%m%d%H%M%S)" ]; then
        # Expiry stops a mirror from passing an old release off as the latest. One asked for by number is no such thing.
        [ -n "$version" ] || fail "the manifest expired at $expires; find a newer release, or pass --version $offered"
        echo "Warning: the manifest of $offered expired at $expires." >&2
    fi
}

digest_of() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1" | cut -c1-64; }

check_binary() {
    binary=interpreter-$offered-$target
    entry=$(printf '%s\n' "$manifest" | tr '{' '\n' | grep -F "\"name\":\"$binary\"" | sed 's/}.*//')
    [ -n "$entry" ] || fail "version $offered has no binary for $target; build from source"
    bytes=$(field bytes "$entry")
    matches "$bytes" '[1-9][0-9]*' || fail "the manifest gives no size for $binary; do not use this release"
    fetch "$binary" "$work/interpreter" "$bytes" || missing "$binary"
    [ "$(digest_of "$work/interpreter")" = "$(field sha256 "$entry")" ] ||
        fail "$binary does not match the signed manifest; do not use this source"
}

# These are kept for `interpreter verify`, which is what checks them.
gather_proofs() {
    printf '%s\n' "$key" >"$work/proofs/trusted.pub"
    # A key that this install has retired stays retired.
    for path in "$proofs"/rotation-*; do [ ! -f "$path" ] || cp "$path" "$work/proofs"; done
    for name in provenance.sigstore.json manifest.json.cosign.json; do proof "$name" || true; done
    for id in $rebuilders; do proof "manifest.json.$id.minisig" || missing "countersignature by $id"; done
    [ -z "$remote" ] || return 0
    for path in "$from"/manifest.json.*.minisig; do
        if matches "${path##*/}" 'manifest\.json\.[0-9A-F]{16}\.minisig'; then proof "${path##*/}"; fi
    done
}

# The folders inside hold the manifest of an update that was cut short.
is_ours() {
    [ -f "$1" ] && [ ! -L "$1" ] && cat "$proofs/manifest.json" "$proofs"/*/manifest.json 2>/dev/null | grep -qF "\"$(digest_of "$1")\""
}

# Other programs use both names.
check_destination() {
    if { [ -e "$dir/interpreter" ] || [ -L "$dir/interpreter" ]; } && ! is_ours "$dir/interpreter"; then
        fail "$dir/interpreter was not put there by this installer; remove it, or choose another --dir"
    fi
    if [ -n "$short_name" ] && { [ -e "$dir/i" ] || [ -L "$dir/i" ]; }; then
        [ "$(readlink "$dir/i")" = interpreter ] || fail "$dir/i is another program; remove it, or omit --short-name"
        short_name=''
    fi
}

# Renaming the binary comes last and is the commit. Until then, clean_up undoes each step.
put_in_place() {
    existing=$dir
    while [ ! -d "$existing" ]; do existing=$(dirname "$existing"); done
    if ! { mkdir -p "$dir" && stage=$(mktemp -d "$dir/.interpreter-install.XXXXXX") &&
        cp -R "$work/interpreter" "$work/proofs" "$stage" && chmod 755 "$stage/interpreter"; }; then
        fail "cannot write to $dir; free some space, or choose another --dir"
    fi
    swapping=yes
    if ! { { [ ! -e "$proofs" ] || mv "$proofs" "$stage/old"; } && mv "$stage/proofs" "$proofs" &&
        { [ -z "$short_name" ] || ln -s interpreter "$dir/i"; } && mv -f "$stage/interpreter" "$dir/interpreter"; }; then
        fail "cannot replace the files in $dir; check who owns them"
    fi
}

clean_up() {
    set +e
    if [ -n "$swapping" ] && [ -e "$stage/interpreter" ]; then
        [ -e "$stage/proofs" ] || rm -rf "$proofs"
        [ ! -e "$stage/old" ] || mv "$stage/old" "$proofs"
        [ -z "$short_name" ] || rm -f "$dir/i"
    fi
    rm -rf "$work" ${stage:+"$stage"}
    # This removes only folders that were made here and are still empty.
    while [ "$dir" != "${existing:-$dir}" ]; do
        rmdir "$dir" 2>/dev/null
        dir=$(dirname "$dir")
    done
}

main() {
    VERSION='[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?'
    umask 022
    read_arguments "$@"
    command -v minisign >/dev/null || fail "minisign is not on PATH; install it with your package manager"
    target=$(this_target)
    proofs=$dir/.interpreter-proofs stage='' swapping='' existing=''
    check_destination
    work=$(mktemp -d)
    trap clean_up EXIT
    trap 'exit 1' HUP INT TERM
    mkdir "$work/proofs"
    check_manifest
    check_binary
    gather_proofs
    put_in_place
    printf 'Installed interpreter %s in %s. To check its proofs, run: interpreter verify\n' "$offered" "$dir"
    case :$PATH: in *:"$dir":*) ;; *) printf 'First add that folder to your PATH: export PATH="%s:%s"\n' "$dir" "\$PATH" ;; esac
}

main "$@"
