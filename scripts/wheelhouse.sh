#!/bin/sh
# Build every wheel that an air-gapped machine needs, with a bill of materials and a licence list.
# Usage: wheelhouse.sh PYTHON FOLDER
set -eu
python=$1
folder=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir -p "$folder"
rm -f "$folder"/*.whl
"$python" -m pip wheel --quiet -c constraints.txt --wheel-dir "$folder" '.[cluster,postgres]'

# Installing with no index proves that nothing is missing, and gives both lists their subject.
"$python" -m venv --without-pip "$scratch/product"
"$python" -m pip --python "$scratch/product/bin/python" install --quiet --isolated --no-compile \
    --no-index --find-links "$folder" 'gatekeeper[cluster,postgres]'

"$python" -m venv "$scratch/tools"
"$scratch/tools/bin/pip" install --quiet 'cyclonedx-bom>=7,<8' 'pip-licenses>=5,<6'
"$scratch/tools/bin/cyclonedx-py" environment --output-reproducible \
    --output-file "$folder/sbom.cdx.json" "$scratch/product/bin/python"
"$scratch/tools/bin/pip-licenses" --python "$scratch/product/bin/python" --format csv \
    --output-file "$folder/licences.csv"
(cd "$folder" && sha256sum -- *.whl sbom.cdx.json licences.csv > SHA256SUMS)

echo "Copy $folder to the target machine, and there, in a virtual environment, run:"
echo "  pip install --no-index --find-links $folder 'gatekeeper[cluster,postgres]'"
