#!/usr/bin/env bash
# Installs epbench with its shell completion, manual, batch scripts, dashboard and GPU check.
#
#   scripts/install.sh PREFIX [BINARY]
set -euo pipefail
prefix=${1:?usage: install.sh PREFIX [BINARY]}
prefix=$(realpath -m "${prefix/#\~\//$HOME/}") # only bash expands the tilde of PREFIX=~/.local
root=$(realpath "$(dirname "$0")/..")
binary=${2:-$root/epbench}
umask 022

install -D "$binary" "$prefix/bin/epbench"

# completion SHELL FILE
completion() {
	mkdir -p "$(dirname "$prefix/share/$2")"
	"$binary" completion "$1" >"$prefix/share/$2"
}
completion bash bash-completion/completions/epbench
completion zsh zsh/site-functions/_epbench
completion fish fish/vendor_completions.d/epbench.fish

mkdir -p "$prefix/share/epbench/scripts"
cp -r "$root/README.md" "$root/docs" "$prefix/share/epbench"
cp -r "$root/scripts/batch" "$root/scripts/kubernetes" "$root/scripts/monitoring" "$root/scripts/gpu-check.sh" "$prefix/share/epbench/scripts"
