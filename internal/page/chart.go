package page

import (
	"html/template"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The palette reads on light and dark, and to the colour-blind. The classes c0
// and on in page.css are the same colours.
var (
	palette = []color.NRGBA{
		{47, 125, 225, 255}, {232, 137, 12, 255}, {18, 165, 148, 255}, {160, 95, 214, 255}, {214, 92, 160, 255}, {138, 148, 40, 255},
		{94, 196, 240, 255}, {166, 106, 62, 255}, {96, 200, 88, 255}, {92, 84, 224, 255}, {226, 196, 40, 255}, {96, 122, 138, 255},
	}
	grey = color.NRGBA{135, 143, 156, 255}
)

func faded(c color.NRGBA, opacity float64) color.NRGBA {
	c.A = uint8(255 * opacity)
	return c
}

// A chart is lines over two axes.
type chart struct {
	title         string
	width, height vg.Length
	x, y          axis
	lines         []line
	dots          []dot
}

type line struct {
	points plotter.XYs
	color  color.NRGBA
	// An area is a closed shape, filled faintly. A bare one has no outline.
	dashed, area, bare, thin bool
}

// A dot marks a point, and says what it is to a pointer that rests on it.
type dot struct {
	X, Y       float64
	Class, Tip string
}

// A drawing is a chart as the template takes it. Dots lie over the library's
// picture, which has no place for their text.
type drawing struct {
	Title         string
	Width, Height float64
	Picture       template.HTML
	Dots          []dot
}

// plottable keeps out what only a damaged record could hold, and no axis.
func plottable(x float64) bool { return x > 1e-9 && x < 1e15 }

func (c chart) draw() drawing {
	p := plot.New()
	p.BackgroundColor = nil
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, faded(grey, 0.25)
	grid.Horizontal.Width = 1
	p.Add(grid)
	for _, l := range c.lines {
		stroke := draw.LineStyle{Color: l.color, Width: 2}
		if l.dashed {
			stroke.Dashes, stroke.Width = []vg.Length{4, 3}, 1.25
		}
		if l.thin {
			stroke.Width = 0.75
		}
		if l.bare {
			stroke.Width = 0
		}
		if l.area {
			stroke.Width *= 0.75
			p.Add(&plotter.Polygon{XYs: []plotter.XYs{l.points}, LineStyle: stroke, Color: faded(l.color, 0.16)})
		} else {
			p.Add(&plotter.Line{XYs: l.points, LineStyle: stroke})
		}
	}
	c.x.apply(&p.X)
	c.y.apply(&p.Y)
	p.Y.Width = 0

	canvas := vgsvg.New(c.width, c.height)
	frame := draw.Crop(draw.New(canvas), 1, -8, 1, -4)
	p.Draw(frame)
	var svg strings.Builder
	_, _ = canvas.WriteTo(&svg) // a builder takes all
	picture := svg.String()

	plotted := p.DataCanvas(frame)
	toX, toY := p.Transforms(&plotted)
	dots := slices.Clone(c.dots)
	for i, d := range dots {
		dots[i].X, dots[i].Y = tenths(toX(d.X).Points()), tenths((c.height - toY(d.Y)).Points())
	}
	// The library escapes its text, which is only our own words and numbers.
	inner := picture[strings.Index(picture, "<g "):strings.LastIndex(picture, "</svg>")]
	return drawing{c.title, c.width.Points(), c.height.Points(), template.HTML(leaveToStyle.Replace(inner)), dots}
}

// leaveToStyle drops what the library repeats in every label, so that page.css decides it.
var leaveToStyle = strings.NewReplacer(
	"\n\t"+`style="font-family:Liberation Sans;font-variant:normal;font-weight:normal;font-style:normal;font-size:12px"`, "")

func tenths(x float64) float64 { return math.Round(10*x) / 10 }
