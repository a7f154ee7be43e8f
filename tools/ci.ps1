# What `make cuda-check` does, for Windows hosts that have Go and no make.
$ErrorActionPreference = 'Stop'
Push-Location (Split-Path -Parent $PSScriptRoot)
try {
    go run ./tools/abicheck -c11
    exit $LASTEXITCODE
}
finally {
    Pop-Location
}
