PREFIX ?= /usr/local
export COMMIT := $(shell git describe --always --dirty --abbrev=12 2>/dev/null)
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := build/tools/bin/golangci-lint

# go-nvml calls much that NVML's own header has deprecated.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

.PHONY: epbench static dist install run test test-dist lint bench soak clean

# Go knows best what is out of date.
epbench:
	go build -ldflags '-X epbench/internal/version.commit=$(COMMIT)' -o $@ .

static:
	scripts/build-static.sh epbench-static

dist:
	scripts/dist.sh dist

# sudo's path often has no Go, and then what make built before is installed.
install: $(if $(and $(wildcard epbench),$(if $(shell command -v go),,none)),,epbench)
	scripts/install.sh '$(DESTDIR)$(PREFIX)'

run: epbench
	./epbench

# The system tests run alone, since they fill the cores and watch deadlines. They run
# from their own folder, as only then does go test pass their progress lines on at once.
# Many of them wait out a timeout, so a few more run at once than there are cores.
test: epbench
	scripts/test-deps.sh
	go mod download
	scripts/offline.sh go test -count 1 -p 3 $$(go list ./... | grep -v /systest)
	scripts/offline.sh go -C internal/systest test -count 1 -timeout 30m -parallel $$(($$(nproc) + 2))

test-dist:
	scripts/test-deps.sh
	CI=1 go test -count 1 -tags dist -run '^TestDist$$' ./internal/systest

lint: $(GOLANGCI_LINT)
	scripts/test-deps.sh
	go vet ./...
	go vet -tags static ./mpi ./internal/dl
	$(GOLANGCI_LINT) run
	shellcheck -x .ci/run scripts/*.sh scripts/batch/*.sbatch
	build/torch/bin/ruff check
	build/torch/bin/ruff format --check
	build/torch/bin/mypy
	scripts/ptx.sh --check

bench: epbench
	scripts/test-deps.sh
	mpicc.openmpi -O2 -o build/bare_exchange scripts/bare_exchange.c
	go build -o build/bench ./scripts/bench
	PYTHONPATH=$(CURDIR)/build/nixl scripts/offline.sh build/bench $(ONLY)

ROUNDS ?= 500
SEED ?= 1

soak:
	scripts/test-deps.sh
	CI=1 scripts/offline.sh go test -count 1 -timeout 0 -v -run '^TestSoak$$' ./internal/systest -soak.rounds=$(ROUNDS) -soak.seed=$(SEED)

clean:
	rm -rf epbench epbench-static build dist

# Compiling it takes minutes, so conda-forge's build comes first.
$(GOLANGCI_LINT):
	bash -c '. scripts/conda.sh && conda_install tools golangci-lint=$(GOLANGCI_LINT_VERSION)' || \
		GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

include internal/fakes/fakes.mk
