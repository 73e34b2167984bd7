# What the scripts in this folder share. They run in the repository's root, in an environment that has ".[test,lint]".
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHONSAFEPATH=1  # so that Python imports the installed package, never the checkout

step() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

# Installs those of the named Debian packages that are missing.
need_packages() {
    if [ "$(dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        local sudo=
        [ "$(id -u)" = 0 ] || sudo=sudo
        $sudo apt-get -qq update
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install "$@" >/dev/null
    fi
}

# Builds a source archive, and from that a wheel, in the named folder. CC and CFLAGS apply.
build_wheel() {
    python -m build --outdir "$1" . >"$scratch/build.log" 2>&1 || { tail -n 60 "$scratch/build.log"; false; }
}

# Builds the package alone into the named folder, for PYTHONPATH to put before the installed one.
build_into() {
    build_wheel "$scratch/dist"
    pip install --quiet --no-deps --target "$1" "$scratch"/dist/*.whl
}
