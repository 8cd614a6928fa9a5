package config

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellLine quotes words so that a POSIX shell gives them back as they are.
func ShellLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

var (
	shellWord   = regexp.MustCompile(`(?:'[^']*'|\\'|[^ '])+`)
	shellQuotes = strings.NewReplacer(`'\''`, "'", "'", "")
)

// ShellWords undoes ShellLine.
func ShellWords(line string) []string {
	words := shellWord.FindAllString(line, -1)
	for i, word := range words {
		words[i] = shellQuotes.Replace(word)
	}
	return words
}
