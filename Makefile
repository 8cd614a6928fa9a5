PREFIX ?= /usr/local
export COMMIT := $(shell git describe --always --dirty --abbrev=12 2>/dev/null)
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := build/tools/golangci-lint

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

# One package at a time: tests that watch deadlines need the cores.
test: epbench
	scripts/test-deps.sh
	go mod download
	scripts/offline.sh go test -count 1 -p 1 -timeout 25m ./...

test-dist:
	scripts/test-deps.sh
	CI=1 go test -count 1 -tags dist -run '^TestDist$$' .

lint: $(GOLANGCI_LINT)
	go vet ./...
	go vet -tags static ./mpi ./internal/dl
	$(GOLANGCI_LINT) run
	shellcheck -x .ci/run scripts/*.sh scripts/batch/*.sbatch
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
	CI=1 scripts/offline.sh go test -count 1 -timeout 0 -v -run '^TestSoak$$' . -soak.rounds=$(ROUNDS) -soak.seed=$(SEED)

clean:
	rm -rf epbench epbench-static build dist

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/build/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

include internal/fakes/fakes.mk
