# shellcheck shell=bash
# Sourced by the scripts that install from conda-forge, from the project's root.

# conda_install FOLDER PACKAGE... installs into build/FOLDER, unless they are there.
conda_install() {
	local prefix=$PWD/build/$1
	shift
	if [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]]; then
		return
	fi
	if ! command -v micromamba >/dev/null; then
		echo "installing $* needs micromamba on the PATH" >&2
		return 1
	fi
	rm -rf "$prefix"
	if ! micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"; then
		echo "micromamba could not install $*" >&2
		return 1
	fi
	# Written last, so that an interrupted install is done again.
	echo "$*" >"$prefix/.packages"
}
