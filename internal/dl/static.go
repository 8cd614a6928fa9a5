//go:build static

package dl

// Static says that this is the fully static build.
const Static = true
