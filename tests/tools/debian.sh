# Functions that install what a fresh Debian machine lacks. Sourced from the repository's root.
# shellcheck shell=bash

as_root=()
((EUID == 0)) || as_root=(sudo)
PATH=$PATH:$HOME/.cargo/bin:/usr/sbin:/sbin

apt_get() {
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2
}

# Takes words of the form COMMAND:PACKAGE or /FILE:PACKAGE, and installs the package of each
# command or file that is missing.
install_missing() {
  local need packages=()
  for need; do
    [[ $need == /* && -e ${need%:*} ]] || command -v "${need%:*}" >/dev/null || packages+=("${need#*:}")
  done
  ((${#packages[@]} > 0)) || return 0
  echo "Installing ${packages[*]}" >&2
  apt_get update
  apt_get install --yes --no-install-recommends "${packages[@]}"
}

# A C compiler, and Rust of at least the version that Cargo.toml names.
install_toolchain() {
  install_missing cc:build-essential
  local needed installed
  needed=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
  installed=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || true
  dpkg --compare-versions "${installed:-0}" lt "$needed" || return 0

  if ! command -v rustup >/dev/null; then
    # Debian 12 has no rustup, but its security updates keep a current Rust under other names.
    if [[ $(</etc/debian_version) == 12.* ]]; then
      apt_get update
      apt_get install --yes --no-install-recommends ca-certificates cargo-web rustfmt-web rust-web-clippy
      return
    fi
    install_missing rustup:rustup update-ca-certificates:ca-certificates
  fi
  rustup toolchain install "$needed" --profile minimal --component clippy,rustfmt --no-self-update
  export RUSTUP_TOOLCHAIN=$needed
  PATH=$(dirname "$(rustup which cargo)"):$PATH
}
