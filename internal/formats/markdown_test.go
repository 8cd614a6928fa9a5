package formats

import (
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	rendering "github.com/yuin/goldmark/renderer/html"
)

// rendered is a document as GitHub would show it, but with raw HTML let through.
func rendered(t *testing.T, content any) string {
	t.Helper()
	var out strings.Builder
	converter := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(rendering.WithUnsafe()))
	if err := converter.Convert([]byte(written(t, ".md", content)), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

var tag = regexp.MustCompile(`</?(\w+)[^>]*>`)

func TestMarkdownSaysWhatHappened(t *testing.T) {
	words := func(content any) string {
		return strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(rendered(t, content), " "))), " ")
	}
	for text, wants := range map[string][]string{
		words(everyMode()):       {"epbench: 6 cases, 2 failed", "ranks=2: rank 1 died", "step 100 us 200 us 13.9 3 ok", "connect 20.0 ms 40.0 ms"},
		words(regression(false)): {"epbench: FAIL: 1 unclear, 1 slower", "step_us.p50 24.0 us 36.0 us +", "would settle it"},
	} {
		for _, want := range wants {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in %s", want, text)
			}
		}
	}
}

func TestMarkdownKeepsText(t *testing.T) {
	ours := []string{"h2", "h3", "p", "ul", "li", "table", "thead", "tbody", "tr", "th", "td"}
	for _, page := range []string{rendered(t, hostile()), rendered(t, hostileComparison())} {
		for _, match := range tag.FindAllStringSubmatch(page, -1) {
			if !slices.Contains(ours, match[1]) {
				t.Errorf("a name made %s", match[0])
			}
		}
		// A table drops the cells past its last column, so a bar that split one would show here.
		_, table, _ := strings.Cut(page, "<tbody>")
		table, _, _ = strings.Cut(table, "</tbody>")
		if !strings.Contains(html.UnescapeString(table), `=cmd|'/c calc'!A1;@SUM(1) <script>alert(1)</script><img src=x> ]]> "q" \ & *b* [l](u) `+"`c` # h") ||
			strings.Contains(page, "<li>\n<ul>") {
			t.Errorf("the name did not come through:\n%s", page)
		}
	}
}
