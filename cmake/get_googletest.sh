#!/bin/sh
# Usage: get_googletest.sh FOLDER. If GoogleTest is not installed, unpacks the distribution's packages into
# FOLDER, which needs no root.
set -eu
mkdir -p "$1"
cd "$1"
if echo '#include <gtest/gtest.h>' | ${CXX:-c++} -std=c++20 -E -x c++ - >/dev/null 2>&1; then
  exit 0
fi
if ! command -v apt-get >/dev/null; then
  echo "The C++ tests need GoogleTest: install it (e.g. dnf install gtest-devel gmock-devel) and run make again." >&2
  exit 1
fi
# Package lists of our own, since the system's may be stale or missing.
mkdir -p lists/partial cache
apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/cache"
$apt update
$apt download libgtest-dev libgmock-dev
for package in ./*.deb; do
  dpkg-deb --extract "$package" .
done
rm -rf lists cache ./*.deb
