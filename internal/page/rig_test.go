package page

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"epbench/internal/testenv"
)

// A browser is a tab of headless Chromium. A request for anything but the page,
// or a complaint in its log, fails the test.
type browser struct {
	t   *testing.T
	tab context.Context
}

func newBrowser(t *testing.T) *browser {
	testenv.Slow(t)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WindowSize(1280, 900))
	if os.Geteuid() == 0 { // it will not start as root otherwise
		options = append(options, chromedp.NoSandbox)
	}
	limited, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(stop)
	allocator, stop := chromedp.NewExecAllocator(limited, options...)
	t.Cleanup(stop)
	tab, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	b := &browser{t, tab}
	b.do()
	b.must(chromedp.Listen(tab, func(event any) {
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			if url := event.Request.URL; !strings.HasSuffix(url, "/page.html") && !strings.HasPrefix(url, "data:") {
				t.Errorf("the page asks for %s", url)
			}
		case *log.EventEntryAdded:
			t.Errorf("the browser says: %s", event.Entry.Text)
		}
	}))
	return b
}

func (b *browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.must(chromedp.Do(b.tab, steps...))
}

// open shows a page, and returns its size in bytes.
func (b *browser) open(write func(io.Writer) error) int {
	b.t.Helper()
	var page strings.Builder
	b.must(write(&page))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page.String()) }))
	b.t.Cleanup(server.Close)
	b.do(chromedp.Navigate(server.URL + "/page.html"))
	return page.Len()
}

// helpers are for the expressions of expect.
const helpers = `
	const all = selector => [...document.querySelectorAll(selector)];
	const texts = selector => all(selector).map(e => e.textContent.trim().replace(/\s+/g, ' '));
	const box = selector => all(selector)[0].getBoundingClientRect();
	const styles = (selector, property) => all(selector).map(e => getComputedStyle(e)[property]);
	const hue = colour => { const [r, g, b] = colour.match(/\d+/g).map(Number); return g > r ? 'green' : g > 2 * b ? 'amber' : 'red' };`

// expect takes pairs of a JavaScript expression and what it must come to, as a string.
func (b *browser) expect(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		got, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("{"+helpers+"String("+pairs[i]+")}"))
		if err != nil || got != pairs[i+1] {
			b.t.Errorf("%s\n got %q, %v\nwant %q", pairs[i], got, err, pairs[i+1])
		}
	}
}
