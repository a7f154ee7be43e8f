# `make help` lists the verbs. docs/cuda-dev.md explains the cuda- ones.

GO ?= go
PREFIX ?= /usr/local
CUDABUILD = $(GO) run ./tools/cudabuild
# Every kernel edit changes CGO_LDFLAGS. The last two tags keep cgo out of net and os/user, so that they and all that
# imports them are not recompiled each time.
CUDA_TAGS = -tags cuda,netgo,osusergo
WITNESS_FLAGS = -backend cuda $(if $(FAMILY),-family $(FAMILY))

.DEFAULT_GOAL := help
.PHONY: help build test fmt lint cuda-setup cuda-emulate cuda-build cuda-test cuda-bench cuda-registers cuda-install

help: ## List the verbs
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/weft in pure Go
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/weft

test: ## Run the tests: no network, GPU or toolkit
	$(GO) test ./...

fmt: ## Format Go, C, CUDA and Python (PATHS="dir ..." for a part)
	tools/lint.sh --fix $(PATHS)

lint: ## Run every linter (PATHS="dir ..." for a part)
	tools/lint.sh $(PATHS)

cuda-setup: ## Install the pinned CUDA toolkit in the user's cache
	$(CUDABUILD) setup

cuda-emulate: ## Run the witnesses on the emulator: no toolkit or GPU (FAMILY=name for one)
	$(CUDABUILD) -emulate exec $(GO) build $(CUDA_TAGS) -o build/emulator/ ./tools/witness
	build/emulator/witness $(WITNESS_FLAGS) $(ARGS)

cuda-build: ## Build bin/weft and bin/witness with the kernels (WEFT_CUDA_ARCH=90 for one target)
	$(CUDABUILD) exec $(GO) build $(CUDA_TAGS) -o bin/ ./cmd/weft ./tools/witness
	$(CUDABUILD) verify

cuda-test: cuda-build ## Run the witnesses and the binding's tests on this machine's GPU (FAMILY=name for one)
	bin/witness $(WITNESS_FLAGS) $(ARGS)
	$(CUDABUILD) exec $(GO) test $(CUDA_TAGS) -count=1 . ./llm

cuda-bench: cuda-build ## Time each op against the card's measured ceiling (FAMILY=name for one)
	bin/witness bench $(WITNESS_FLAGS) $(ARGS)

cuda-registers: ## List each kernel's registers, shared memory and spills
	$(CUDABUILD) registers

cuda-install: ## Install the C library under PREFIX (EMULATE=1 for the emulated one)
	$(CUDABUILD) $(if $(EMULATE),-emulate) install "$(PREFIX)"
