# Installs everything that the tests need. Sourced from the repository's root.
# shellcheck shell=bash

source tests/tools/debian.sh
install_toolchain
install_missing javac:default-jdk-headless mvn:maven node:nodejs npm:npm python3:python3 \
  go:golang-go Burrow:burrow /usr/share/java/zookeeper.jar:libzookeeper-java \
  kcat:kcat perf:linux-perf strace:strace ip:iproute2 mount:mount mkfs.ext4:e2fsprogs \
  mkfs.xfs:xfsprogs /usr/share/dictd/freedict-deu-eng.dict.dz:dict-freedict-deu-eng \
  openssl:openssl curl:curl /usr/share/doc/postgresql:postgresql \
  chromium-headless-shell:chromium-headless-shell /usr/share/fonts/truetype/dejavu:fonts-dejavu-core \
  mmdebstrap:mmdebstrap systemd-nspawn:systemd-container dpkg-shlibdeps:dpkg-dev \
  g++:g++ make:make /usr/include/zlib.h:zlib1g-dev /usr/include/zstd.h:libzstd-dev \
  /usr/include/openssl/ssl.h:libssl-dev /usr/include/rapidjson:rapidjson-dev
python3 -c 'import ensurepip' 2>/dev/null || install_missing /usr/share/doc/python3-venv:python3-venv
tests/tools/install-kafka
tests/tools/install-debezium
tests/tools/install-clients
tests/tools/install-outside-suites
tests/tools/install-prometheus
tests/tools/install-debian-root
