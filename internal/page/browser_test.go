package page

import (
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"

	"epbench/internal/compare"
	"epbench/internal/figures/figurestest"
	"epbench/report"
)

// nights has a sweep of two transports on each, with steps' samples and waits for rank 1.
func nights(count, cases, ranks int) (nights [][]*report.Record) {
	random := rand.New(rand.NewPCG(1, 1))
	waits := &report.Diagnosis{Waits: report.Waits{RanksPerCell: 1}, Blame: &report.Blame{Sentence: "rank 1 is late"}}
	for range ranks {
		waits.Waits.Micros = append(waits.Waits.Micros, slices.Concat([]float64{0, 1e6}, make([]float64, ranks-2)))
	}
	for night := range count {
		var records []*report.Record
		for _, transport := range []string{"mpi", "nixl"} {
			for _, r := range figurestest.Night(random, night, cases, 5, 0.005) {
				r.Config.Transport, r.Diagnosis, r.Samples = transport, waits, []float64{r.StepMicros.Min, r.StepMicros.P50, r.StepMicros.P99}
				records = append(records, r)
			}
		}
		nights = append(nights, records)
	}
	return nights
}

// judged has the first night for its baseline.
func judged(nights [][]*report.Record) func(io.Writer) error {
	last := len(nights) - 1
	result := compare.Judge(nights[0], nights[last], compare.Options{Threshold: compare.DefaultThreshold})
	result.Earlier = slices.Concat(nights[:last]...)
	return func(w io.Writer) error { return WriteComparison(w, result) }
}

func plain(records ...*report.Record) func(io.Writer) error {
	return func(w io.Writer) error { return Write(w, records) }
}

func TestARedNight(t *testing.T) {
	b, week := newBrowser(t), nights(7, 4, 4)
	figurestest.Slow(week[6][20:], 3, 1.5)
	week[6][0].System.Settings = map[string]string{"UCX_TLS": "tcp"}
	week[6] = append(week[6], figurestest.Ring(report.VerdictOK, report.VerdictSlow, report.VerdictOK, report.VerdictDown))
	b.open(judged(week))
	b.expect(
		`texts('h1')`, "Fail 1 of 9 cases slower",
		`hue(styles('.word', 'color')[0])`, "red",
		`texts('h2')`, "What changed,Latency and bandwidth,Latency distributions,Rank by rank,The ring,Trends over nights,All cases",
		`box('#changes tr.slower').bottom < innerHeight`, "true",
		`texts('#changes tr.slower td').slice(0, 2)`, "slower,e2e tokens=3 transport=nixl step_us.p50",
		`Math.round(parseFloat(texts('#changes .change')[0]) / 5) * 5`, "50",
		`texts('.differences li')`, "UCX_TLS: unset -> tcp (1 case)",
		`texts('#scaling .legend span')`, "mpi,nixl,baseline,slower",
		`all('#scaling .dot').length`, "16",
		`texts('#scaling .dot.slower')[0].split(':')[0]`, "nixl, 3 tokens",
		// A dot lies on its line, which the library drew.
		`(dot => [...dot.parentNode.querySelectorAll('path[style$="stroke-width:2"]')].map(
			line => line.isPointInStroke(new DOMPoint(dot.cx.baseVal.value, 250 - dot.cy.baseVal.value))))(all('#scaling .dot.slower')[0])`, "false,true",
		`texts('#distributions h3')[0]`, "slower e2e tokens=3 transport=nixl",
		`[...all('#ranks .cells')[2].querySelectorAll('.h8')].map(e => e.title)`, "0 for 1: 1000 ms,2 for 1: 1000 ms,3 for 1: 1000 ms",
		`texts('#ranks figcaption')[0]`, "rank 1 is late",
		`styles('#ring path', 'stroke').map(hue)`, "green,green,amber,amber,green,green,red,red",
		`texts('#ring .rate')`, "100,100,100,down",
		`texts('#ring li')`, "the cable from n1 to n2 is slow,the cable from n3 to n0 is down",
		`(dots => [dots.length, dots.findIndex(d => d.getBoundingClientRect().top < dots[0].getBoundingClientRect().top - 50)])([...all('#trends svg')[0].querySelectorAll('.dot')])`, "7,6",
		`all('#cases tbody tr').length`, "9",
		`all('nav a').every(a => document.querySelector(a.hash))`, "true",
		`all('#trends details figure')[0].checkVisibility()`, "false")
	b.do(chromedp.Click(chromedp.CSS("#trends summary")), chromedp.EmulateViewport(400, 800))
	b.expect(`all('#trends details figure')[0].checkVisibility()`, "true", `document.documentElement.scrollWidth <= innerWidth`, "true",
		`box('#changes .change').right <= box('#changes .list').right`, "true",
		// The baseline has one figure, in the table, on the curve and under the distribution.
		`(was => [texts('#scaling .dot.slower')[0].endsWith('baseline ' + was), texts('#distributions .legend span')[0].includes(was)])(
			texts('#changes tr.slower td')[2])`, "true,true")
}

func TestWhateverWasVariedSharesAChart(t *testing.T) {
	var records []*report.Record
	for _, ranks := range []int{2, 16} {
		for arm, env := range []map[string]string{nil, {"UCX_TLS": "tcp"}} {
			for _, protocol := range []string{"ll", "ht"} {
				for _, tokens := range []int{8, 128} {
					r := figurestest.Step(tokens, float64(ranks*(tokens+50*arm)))
					r.Config.Env, r.Config.Protocol = env, protocol
					r.World.Ranks, r.Config.Experts = ranks, 8*ranks
					records = append(records, r)
				}
			}
		}
	}
	b := newBrowser(t)
	b.open(plain(records[:8]...))
	b.expect(`all('#scaling figure').length`, "1", `all('#sizes').length`, "0", `texts('#scaling .legend span').join('|')`,
		"protocol=ht, env.UCX_TLS=tcp|protocol=ht, env.UCX_TLS=unset|protocol=ll, env.UCX_TLS=tcp|protocol=ll, env.UCX_TLS=unset")
	b.open(plain(records...))
	b.expect(`all('#sizes figure').length`, "1", `new Set(styles('#sizes .legend i', 'backgroundColor')).size`, "8",
		`texts('#sizes .dot').includes('tokens=8, protocol=ll, env.UCX_TLS=unset, 16 ranks: 128 µs')`, "true")

	result, err := compare.By("env.UCX_TLS", records[:8], compare.Options{Threshold: compare.DefaultThreshold})
	b.must(err)
	b.open(func(w io.Writer) error { return WriteComparison(w, result) })
	b.expect(`texts('h1')`, "Compared 4 cases by env.UCX_TLS", `all('#scaling .legend span').length`, "4",
		`texts('.findings li')[0].includes('unset wins at tokens=8 to 128')`, "true")
}

func TestOtherVerdicts(t *testing.T) {
	b, week := newBrowser(t), nights(2, 2, 2)
	b.open(judged(week))
	b.expect(`texts('h1')`, "Pass 4 cases, none slower than the baseline", `hue(styles('.word', 'color')[0])`, "green", `all('#changes').length`, "0")

	figurestest.Slow(week[1][:4], 1, 3)
	b.open(judged(week))
	b.expect(`texts('h1')`, "Pass with 1 of 4 cases unclear", `hue(styles('.word', 'color')[0])`, "amber", `texts('#changes .said')[0].includes('repeats on each side')`, "true")

	noisy := nights(2, 8, 2)
	for tokens := 1; tokens < 8; tokens++ {
		figurestest.Slow(noisy[1][:16], tokens, 3)
	}
	figurestest.Slow(noisy[1][:40], 8, 2)
	b.open(judged(noisy))
	b.expect(`texts('#changes .pill')`, "unclear,unclear,unclear,slower", `texts('#changes .lead')`, "And 4 more, under All cases.")

	b.open(judged([][]*report.Record{week[0], nil}))
	b.expect(`texts('h1')`, "Fail 4 of 4 cases missing")

	missed, deadPath := figurestest.Step(32, 100), figurestest.Pairs(200)
	missed.Degraded = []string{"too few cores"}
	missed.Missed, deadPath.Paths[3].Status = []string{"p99 is over 150 us"}, "timed out"
	b.open(plain(figurestest.Step(8, 100), missed, deadPath, figurestest.Control(5), figurestest.Elastic(1, 2)))
	b.expect(`texts('h1')`, "Fail 2 of 5 cases failed or past a limit", `all('#ranks .cells')[0].querySelectorAll('i').length`, "2500",
		`texts('header .degraded')`, "1 degraded: not the hardware's own figures", `texts('#cases li').includes('control_ms.connect.p50: 5.00 ms')`, "true",
		`all('#ranks .broken')[0].title`, "0 to 4 on mlx5_0: timed out")
	for _, width := range []int64{390, 320} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.expect(`all('header .pill').every(pill => pill.getBoundingClientRect().right <= box('header').right)`, "true")
	}
}

func TestNamesStayText(t *testing.T) {
	b, week := newBrowser(t), nights(2, 2, 2)
	ring, failed := figurestest.Ring(report.VerdictOK, report.VerdictDown), figurestest.Failed(8, figurestest.Hostile)
	ring.Ring.Order[0], ring.Ring.Cables[1].Links[0].Message, failed.Rerun = figurestest.Hostile, figurestest.Hostile, figurestest.Hostile
	ring.Paths[0].Device = figurestest.Hostile
	for _, r := range slices.Concat(week...) {
		r.Config.Transport, r.System.CPU, r.Diagnosis.Blame.Sentence = r.Config.Transport+figurestest.Hostile, figurestest.Hostile, figurestest.Hostile
	}
	week[1][0].Ranks[0].Host, week[1][0].Warnings = figurestest.Hostile, []string{figurestest.Hostile}
	week[1] = append(week[1], ring, failed)
	b.open(judged(week))
	b.expect(`all('script, img').length`, "0")
	for _, place := range []string{"dd", ".said", "code", ".differences li", ".legend span", ".dot title", "figcaption", ".ring title", ".ring li", "#trends h3", ".notes li"} {
		b.expect(`texts('`+place+`').some(text => text.includes('<script>alert(1)</script><img src=x>'))`, "true")
	}
}

func TestTenThousandRecordsMakeASmallPage(t *testing.T) {
	b := newBrowser(t)
	for _, shape := range []struct{ nights, cases, rows int }{{100, 10, 20}, {2, 500, mostRowsInAll}} {
		if size := b.open(judged(nights(shape.nights, shape.cases, 64))); size > 2e6 {
			t.Errorf("%+v takes %d bytes", shape, size)
		}
		b.expect(`all('#cases tbody tr').length`, strconv.Itoa(shape.rows), `all('*').length < 40000`, "true")
	}
}
