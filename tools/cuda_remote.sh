#!/usr/bin/env bash
# Runs acceptance on another machine over ssh, and brings its receipt back. Exits as cuda_acceptance.sh does.
#
#   cuda_remote.sh USER@NODE
#
# WEFT_SSH replaces the ssh command, as in "ssh -p 2222". WEFT_BUNDLE names a bundle that is already built.
set -uo pipefail

if [[ $# != 1 || $1 == -* ]]; then
    echo "usage: $0 USER@NODE" >&2
    exit 2
fi
host=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
receipt=$checkout/build/receipt.json
read -ra ssh <<<"${WEFT_SSH:-ssh}"

# on_node SCRIPT goes through sh, whatever the login shell is. SCRIPT is one line with no single quote.
on_node() { "${ssh[@]}" "$host" "sh -c '$1'"; }
give_up() { echo "VERDICT: $1 ($2)" && exit "$3"; }

bundle=${WEFT_BUNDLE-}
if [[ -z $bundle ]]; then
    if [[ -z ${WEFT_CUDA_ARCH-} ]]; then
        # shellcheck disable=SC2016 # the node expands it
        WEFT_CUDA_ARCH=$(on_node 'PATH=$PATH:/usr/lib/wsl/lib nvidia-smi --query-gpu=compute_cap --format=csv,noheader' |
            sort -u)
        case $? in
        0) export WEFT_CUDA_ARCH ;;
        255) give_up FAIL "ssh cannot reach $host" 1 ;;
        *) give_up SKIP "no GPU on $host" 3 ;;
        esac
    fi
    "$checkout/tools/cuda_bundle.sh" >&2 || give_up FAIL "the bundle did not build" 1
    bundle=$checkout/build/weft-cuda.tar.gz
fi

# One connection carries it all: the bundle in, the report on stderr, and the receipt on stdout.
mkdir -p "$checkout/build"
# shellcheck disable=SC2016 # the node expands it
on_node 'dir=$(mktemp -d) && cd "$dir" || exit 1; tar -xzf - && weft-cuda/cuda_acceptance.sh >&2; status=$?; '\
'cat weft-cuda/receipt.json; cd /; rm -rf "$dir"; exit $status' <"$bundle" 2>&1 >"$receipt"
status=$?
case $status:$(sed -n 's/^  "verdict": "\(.*\)",$/\1/p' "$receipt") in
0:PASS) cp "$receipt" "$checkout/cuda/receipt.json" && echo "Receipt copied to cuda/receipt.json" ;;
1:FAIL | 3:SKIP) echo "Receipt copied to build/receipt.json" && exit $status ;;
*) give_up FAIL "no receipt came back from $host: exit $status" 1 ;;
esac
