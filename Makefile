COMMIT := $(shell git describe --always --dirty --abbrev=12 2>/dev/null)
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := build/tools/golangci-lint

.PHONY: epbench run test lint bench clean

# Go knows best what is out of date.
epbench:
	go build -ldflags '-X epbench/internal/version.commit=$(COMMIT)' -o $@ .

run: epbench
	./epbench

# One package at a time: tests that watch deadlines need the cores.
test: epbench
	scripts/test-deps.sh
	go test -p 1 -timeout 20m ./...

lint: $(GOLANGCI_LINT)
	go vet ./...
	$(GOLANGCI_LINT) run
	shellcheck .ci/run scripts/*.sh

bench: epbench
	scripts/test-deps.sh
	go run ./scripts/bench

clean:
	rm -rf epbench build

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/build/tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
