#!/bin/sh
# WeasyPrint needs the system's Pango. Install it if this account may, else say how.
# Usage: pango.sh PYTHON
set -eu

if "$1" -c 'import ctypes.util as c, sys; sys.exit(not c.find_library("pangoft2-1.0"))'; then
    exit 0
fi

if command -v brew >/dev/null; then
    exec brew install pango
elif command -v dnf >/dev/null; then
    install='dnf install -y pango'
else
    install='apt-get update && apt-get install -y libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0'
fi

if [ "$(id -u)" = 0 ]; then
    sh -c "$install" && exit 0
elif sudo -n true 2>/dev/null; then
    sudo sh -c "$install" && exit 0
fi
echo "Pango, which the PDF report needs, is missing. Install it, then run make again:" >&2
echo "  sudo sh -c '$install'" >&2
exit 1
