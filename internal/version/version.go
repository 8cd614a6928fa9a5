// Package version says which epbench this is.
package version

import "runtime/debug"

// Number is the release.
const Number = "0.1.0"

// commit is set by the Makefile, since builds may have VCS stamping turned off.
var commit string

// Commit is the source's revision, or "unknown".
func Commit() string {
	if commit != "" {
		return commit
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value[:min(12, len(setting.Value))]
			}
		}
	}
	return "unknown"
}
