#!/usr/bin/env bash
# Packs acceptance, the op benchmarks and weft into build/weft-cuda.tar.gz, which runs on a GPU node with no Go.
set -euo pipefail
cd "$(dirname "$0")/.."

bundle=build/weft-cuda
rm -rf "$bundle" "$bundle.tar.gz"
go run ./tools/cudabuild exec go build -tags cuda,netgo,osusergo,weft_bundle -ldflags='-s -w' -o "$bundle/" ./cmd/weft
ln "$bundle/weft" "$bundle/witness" # see cmd/weft/bundle.go
cp tools/cuda_acceptance.sh LICENSE "$bundle"
cat >"$bundle/README" <<'TEXT'
./cuda_acceptance.sh             every check and one verdict; writes receipt.json
./witness bench -backend cuda    each op against this card's measured ceiling
./weft bench -m MODEL            a whole model
TEXT
tar -czf "$bundle.tar.gz" -C build weft-cuda

bytes=$(wc -c <"$bundle.tar.gz")
echo "$bundle.tar.gz: $bytes bytes"
if [[ ${WEFT_CUDA_ARCH-} =~ ^[a-z_]*[0-9.]+[af]?$ ]] && ((bytes >= 14000000)); then
    echo "a bundle for one architecture must stay under 14 MB" >&2
    exit 1
fi
