package infile

import (
	"fmt"
	"path/filepath"
	"strings"
)

// NamedForTorch reports whether a path has an extension of PyTorch's files.
func NamedForTorch(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".pt" || extension == ".pth"
}

// TorchError tells how to turn the tensor under a key of a PyTorch file into a JSON file.
func TorchError(path, key, output string) error {
	convert := fmt.Sprintf(`import json,sys,torch; `+
		`json.dump({%[1]q: torch.load(sys.argv[1], map_location="cpu")[%[1]q].tolist()}, sys.stdout)`, key)
	return fmt.Errorf("is a PyTorch .pt file, which only PyTorch reads; convert it to JSON with: python3 -c '%s' '%s' > %s",
		convert, strings.ReplaceAll(path, "'", `'\''`), output)
}
