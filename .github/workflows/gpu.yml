# Started by hand, on a runner of your own that has an NVIDIA GPU, make, g++ and the label gpu.
name: GPU acceptance

on: workflow_dispatch

permissions:
  contents: read

jobs:
  accept:
    runs-on: [self-hosted, linux, gpu]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: .go-version}
      - uses: mamba-org/setup-micromamba@v3
      - run: make cuda-setup
      - run: make cuda-accept
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: receipt
          path: build/receipt.json
