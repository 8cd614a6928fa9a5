package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
)

// A streamed reply is saved as server-sent events, whose data are its chunks.

// eventLine matches the start of a field or a comment, and captures the field's name.
var eventLine = regexp.MustCompile(`^[ \t]*(data|event|id|retry|):`)

// eventsData turns saved streams into JSON Lines, in place. Lines keep their numbers.
// Any other line stays, since a server answers a request that it refuses in plain JSON.
func eventsData(text []byte) []byte {
	kept := text[:0]
	for line := range bytes.Lines(text) {
		if match := eventLine.FindSubmatch(line); match != nil {
			value := line[len(match[0]):]
			if string(match[1]) != "data" || string(bytes.TrimSpace(value)) == "[DONE]" {
				value = line[len(bytes.TrimRight(line, "\n")):]
			}
			line = value
		}
		kept = append(kept, line...)
	}
	return kept
}

// streamID is the same in all the chunks of a reply. It is empty if they have no id.
func (r *reply) streamID() string {
	id := cmp.Or(r.MetaInfo, r).ID
	if id == nil {
		id = r.ID
	}
	if id == nil {
		return ""
	}
	return fmt.Sprint("id ", id)
}

// streamedTokens finds, by streamID, the counts of tokens that come in a chunk of their own.
// It leaves out a reply with several choices, since that counts all of theirs together.
func streamedTokens(chunks []reply) map[string]int64 {
	tokens := map[string]int64{}
	for _, chunk := range chunks {
		if chunk.Usage != nil && chunk.streamID() != "" {
			tokens[chunk.streamID()] = chunk.Usage.tokens()
		}
	}
	isLaterChoice := func(choice reply) bool { return choice.Index != nil && choice.Index != 0.0 }
	for _, chunk := range chunks {
		if slices.ContainsFunc(chunk.Choices, isLaterChoice) {
			delete(tokens, chunk.streamID())
		}
	}
	return tokens
}
