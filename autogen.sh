#!/bin/sh
# Generates configure and Makefile.in from a git checkout.
set -eu
cd "$(dirname "$0")"
for tool in autoreconf automake libtoolize pkg-config; do
  command -v "$tool" >/dev/null || { echo "autogen.sh: $tool is missing: run contrib/install-deps" >&2; exit 1; }
done
autoreconf --install --warnings=all
