#!/usr/bin/env bash
# Runs every check of the kernel library on this machine's GPU and gives one verdict.
#
#   cuda_acceptance.sh [--receipt FILE] [--jobs N]
#
# Exits 0 only if everything passed on a real GPU, 1 if anything failed, 2 on bad usage, and 3 if anything was skipped.
# A node may lack compute-sanitizer or NCCL. Their checks are then reported as not run, and are no part of the verdict.
# In a checkout it builds the witness runner first, and a PASS replaces cuda/receipt.json. In a bundle it needs no Go.
# shellcheck disable=SC2329 # xargs calls the functions that look unused
set -uo pipefail
export LC_ALL=C

# A runner that lacks one of these fails. One that lists more has them run too.
checks=(matmul-decode matmul-prefill elementwise attention argmax sparse-attention awq experts recurrent encoder
    group graph-replay host-transfer whole-model batch-invariance)

here=$(cd "$(dirname "$0")" && pwd)
checkout=
witness=$here/witness
receipt=$here/receipt.json
if [[ ! -f $witness ]]; then # in a checkout, tools/witness is the folder of the runner's source
    checkout=$(dirname "$here")
    witness=$checkout/bin/witness
    receipt=$checkout/build/receipt.json
fi
jobs=$((($(getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1) + 3) / 4))
while (($#)); do
    case $1=${2-} in
    --receipt=?*) receipt=$2 ;;
    --jobs=[1-9] | --jobs=[1-9][0-9]) jobs=$2 ;;
    *) echo "usage: $0 [--receipt FILE] [--jobs N]" >&2 && exit 2 ;;
    esac
    shift 2
done

work=$(mktemp -d) || exit 1
trap 'rm -rf "$work"' EXIT
touch "$work/info"
info() { sed -n "s/^$1=//p" "$work/info"; }
last_line() { grep . "$1" | tail -n 1 | tr '\t' ' ' | sed 's/^SKIP: //'; }

# row STATUS CHECK DETAIL [CASES] records an outcome that has no measurement, in the runner's own format.
row() { printf '%s\t%s\t\t\t\t%s\t%s\n' "$1" "$2" "$3" "${4-0}" >>"$work/$2.tsv"; }

every_check() {
    local check
    for check in "${checks[@]}"; do row "$1" "$check" "$2"; done
    return 1
}

# WSL keeps the driver's tools in a folder that ssh and sudo leave off PATH.
query_gpu() { PATH=$PATH:/usr/lib/wsl/lib nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null; }

build_runner() {
    query_gpu name >/dev/null || every_check SKIP "no GPU: nvidia-smi finds none" || return
    command -v go >/dev/null || every_check SKIP "no Go: make cuda-bundle packs acceptance for such a node" || return
    go -C "$checkout" run ./tools/cudabuild toolkit >/dev/null || every_check SKIP "no CUDA toolkit" || return
    WEFT_CUDA_ARCH=${WEFT_CUDA_ARCH:-native} make -C "$checkout" cuda-build >&2 || every_check FAIL "the build failed"
}

find_device() {
    "$witness" -backend cuda -info >"$work/info" 2>&1
    case $?:$(info emulated) in
    0:false) ;;
    0:true) every_check SKIP "this is the emulator, not a GPU" ;;
    3:*) every_check SKIP "$(last_line "$work/info")" ;;
    *) every_check FAIL "the runner does not start: $(last_line "$work/info")" ;;
    esac
}

# limited keeps a kernel that never ends from holding the node.
limited() {
    if timeout --version >/dev/null 2>&1; then set -- timeout --foreground --kill-after=10 "${WEFT_ACCEPT_TIMEOUT:-900}" "$@"; fi
    "$@"
}

# Each family gets a process of its own, since a fault spoils every later call in the same one.
run_family() {
    local status
    limited "$witness" -backend cuda -family "$1" -tsv >"$work/$1.tsv" 2>"$work/$1.log"
    status=$?
    case $status in
    0) ;;
    3) grep -q ^SKIP "$work/$1.tsv" || row SKIP "$1" "$(last_line "$work/$1.log")" ;;
    *) grep -q ^FAIL "$work/$1.tsv" || row FAIL "$1" "the runner exited $status: $(last_line "$work/$1.log")" ;;
    esac
}

# Some witnesses make CUDA calls fail on purpose, hence --report-api-errors no.
run_sanitizer() {
    local log=$work/$1.log status passed
    limited "$sanitizer" --tool "$1" --error-exitcode 9 --report-api-errors no \
        "$witness" -backend cuda -quick -tsv >"$log" 2>&1
    status=$?
    passed=$(grep -c ^PASS "$log")
    if grep -q 'Device not supported' "$log"; then
        row SKIP "$1" "compute-sanitizer does not support this device"
    elif ((status == 0)) && grep -Eq 'SUMMARY: 0 (errors|hazards)' "$log" && ((passed > 0)); then
        row PASS "$1" "compute-sanitizer is clean on $passed cases" "$passed"
    else
        row FAIL "$1" "compute-sanitizer exited $status: $(last_line "$log")"
    fi
}

run_check() {
    local start=$SECONDS
    case $1 in
    memcheck | racecheck) run_sanitizer "$1" ;;
    *) run_family "$1" ;;
    esac
    echo "ran $1 in $((SECONDS - start)) s" >&2
}

run_checks() {
    local check slow=() beside=()
    for check in $("$witness" -list); do
        [[ " ${checks[*]} " == *" $check "* ]] || checks+=("$check")
    done
    sanitizer=$(PATH=$PATH:/usr/local/cuda/bin command -v "${WEFT_SANITIZER:-compute-sanitizer}")
    [[ -z $sanitizer ]] || slow=(racecheck memcheck)
    export work witness sanitizer
    export -f run_check run_family run_sanitizer limited row last_line
    for check in "${checks[@]}"; do
        [[ $check == group ]] || beside+=("$check")
    done
    # shellcheck disable=SC2016 # the inner shell expands $1
    printf '%s\n' ${slow[@]+"${slow[@]}"} "${beside[@]}" | xargs -n 1 -P "$jobs" bash -c 'run_check "$1"' _
    # Ranks on one card take turns at every collective, and would wait for the other checks' turns too.
    if [[ -z $(info no_nccl) ]]; then
        nccl=true
        run_check group
    else
        checks=("${beside[@]}")
    fi
    checks+=(${slow[@]+"${slow[@]}"})
}

# An awk function that tells a JSON number from NaN, Inf and an empty field.
is_number='function number(text) { return text ~ /^[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$/ }'

# summarise CHECK prints its status, name, case count, the error and floor of the case nearest its floor, and a detail.
# It compares each error with its floor again: a PASS beside a NaN or a larger error is a failure.
summarise() {
    touch "$work/$1.tsv"
    awk -F '\t' -v OFS='\t' -v check="$1" "$is_number"'
        $1 !~ /^(PASS|FAIL|SKIP)$/ || $2 != check { next }
        $1 == "PASS" && $3 != "" && !(number($4) && number($5) && $4 + 0 <= $5 + 0) { $1 = "FAIL" }
        {
            cases += $3 == "" ? $7 : 1
            rank = $1 == "FAIL" ? 4 : $1 == "SKIP" ? 3 : $5 > 0 ? 1 + $4 / $5 : 1
            if (rank > worst) {
                worst = rank; status = $1; error = $4; floor = $5
                detail = $3 == "" ? $6 : $1 == "PASS" ? $3 : $3 ": " $6
            }
        }
        END {
            if (!worst) { status = "FAIL"; detail = "no case ran" }
            print status, check, cases + 0, number(error) ? error : "null", number(floor) ? floor : "null", detail
        }' "$work/$1.tsv"
}

# by_witness CHECK prints a line for each witness of a family and each floor that its cases used: the family, the
# witness, the count of those cases, their worst error and the floor.
by_witness() {
    awk -F '\t' -v OFS='\t' -v check="$1" "$is_number"'
        $1 !~ /^(PASS|FAIL)$/ || $2 != check || $3 == "" || !number($5) { next }
        {
            split($3, name, "/")
            key = name[1] " " $5
            if (!cases[key]++) { order[++keys] = key; witness[key] = name[1]; floor[key] = $5; error[key] = 0 }
            if (!number($4)) error[key] = "null"
            else if (error[key] != "null" && $4 + 0 > error[key] + 0) error[key] = $4
        }
        END {
            for (i = 1; i <= keys; i++) { key = order[i]; print check, witness[key], cases[key], error[key], floor[key] }
        }' "$work/$1.tsv"
}

quoted() { printf '"%s"' "$(printf %s "$1" | tr -cd ' -~' | sed 's/[\\"]/\\&/g')"; }

write_receipt() {
    local status check name cases error floor detail comma=
    printf '{\n  "verdict": "%s",\n  "date": "%s",\n' "$verdict" "$(date -u +%Y-%m-%d)"
    printf '  "%s": %s,\n' source_hash "$(quoted "$(info source_hash)")" card "$(quoted "$(info device)")" \
        driver "$(quoted "$(query_gpu driver_version | head -n 1)")" nvcc "$(quoted "$(info compiler)")"
    printf '  "sanitizer_installed": %s,\n' "$([[ -n $sanitizer ]] && echo true || echo false)"
    printf '  "nccl_installed": %s,\n  "checks": [' "$nccl"
    while IFS=$'\t' read -r status check cases error floor detail; do
        printf '%s\n    {"name": "%s", "status": "%s", "cases": %s, "error": %s, "floor": %s, "detail": %s}' \
            "$comma" "$check" "$status" "$cases" "$error" "$floor" "$(quoted "$detail")"
        comma=,
    done <"$work/summary"
    printf '\n  ],\n  "witnesses": ['
    comma=
    while IFS=$'\t' read -r check name cases error floor; do
        printf '%s\n    {"family": "%s", "name": %s, "cases": %s, "error": %s, "floor": %s}' \
            "$comma" "$check" "$(quoted "$name")" "$cases" "$error" "$floor"
        comma=,
    done <"$work/witnesses"
    printf '\n  ]\n}\n'
}

sanitizer=
nccl=false
if { [[ -z $checkout ]] || build_runner; } && find_device; then
    run_checks
    [[ -n $sanitizer ]] || echo "compute-sanitizer is not installed here, so it is no part of this verdict"
fi

for check in "${checks[@]}"; do summarise "$check"; done >"$work/summary"
for check in "${checks[@]}"; do by_witness "$check"; done >"$work/witnesses"
awk -F '\t' '$1 == "FAIL" { print $2 }' "$work/summary" | while read -r check; do
    grep ^FAIL "$work/$check.tsv" | head -n 20
    head -n 60 "$work/$check.log" 2>/dev/null
done >&2
awk -F '\t' '
    function short(value) { return value == "null" ? "-" : sprintf("%.2g", value) }
    BEGIN { layout = "%-4s  %-18s %5s %9s %9s  %s\n"; printf layout, "", "check", "cases", "error", "floor", "worst case" }
    { printf layout, $1, $2, $3, short($4), short($5), $6 }' "$work/summary"
[[ -z $(info no_nccl) ]] || echo "NOT RUN  group, which is thus no part of this verdict: $(info no_nccl)"
echo "Each floor is a recorded threshold, not a measured pass; each error was measured in this run."

if grep -q ^FAIL "$work/summary"; then
    verdict=FAIL status=1
elif [[ $(grep -c ^PASS "$work/summary") == "${#checks[@]}" ]]; then
    verdict=PASS status=0
else
    verdict=SKIP status=3
fi
mkdir -p "$(dirname "$receipt")" && write_receipt >"$receipt" || exit 1
if [[ $verdict == PASS && -n $checkout ]]; then
    cp "$receipt" "$checkout/cuda/receipt.json" || exit 1
    receipt=$checkout/cuda/receipt.json
fi
echo "Receipt: $receipt"
echo "VERDICT: $verdict$(info device | sed 's/^/ on /')"
exit $status
