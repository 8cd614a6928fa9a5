package ring

import (
	"fmt"
	"slices"
	"strings"

	"epbench/internal/lists"
)

// Misfits is the error for an environment that can be read, but does not fit the ring.
type Misfits []string

func (m Misfits) Error() string {
	const most = 3
	text := "the peer maps do not fit the ring: " + strings.Join(lists.Shorten(m, most, "and %d more"), "; ")
	return text + "; epbench ring plan --format=env prints maps that do"
}

// Follow returns the plan with the paths that each rank's peer map chooses. A
// rank with no map keeps the plan's own.
func (p *Plan) Follow(envs []Env) (*Plan, error) {
	if !slices.ContainsFunc(envs, Env.hasMap) {
		return p, nil
	}
	followed, misfits, err := p.follow(envs, Env.hasMap)
	if err == nil && misfits != nil {
		return nil, misfits
	}
	return followed, err
}

// Check says whether b12x would work with these environments, one for each
// rank. Unlike Follow it judges b12x's default when none has a map, and pinned GIDs.
// It returns warnings, and Misfits if the environments could be read.
func (p *Plan) Check(envs []Env) (warnings []string, err error) {
	anyMap := slices.ContainsFunc(envs, Env.hasMap)
	followed, misfits, err := p.follow(envs, func(e Env) bool { return e.hasMap() || !anyMap })
	if err != nil {
		return nil, err
	}
	for rank, env := range envs {
		gid, pinned, err := env.GID()
		if err != nil {
			return nil, err
		}
		for _, e := range p.cabled(rank) {
			if pinned && e.GIDIndex > 0 && e.GIDIndex != gid {
				misfits = append(misfits, fmt.Sprintf("GID index %d is pinned, but %v has its RoCE v2 address at %d", gid, e, e.GIDIndex))
			}
		}
	}
	if misfits != nil {
		return followed.Warnings, misfits
	}
	return followed.Warnings, nil
}

func (p *Plan) follow(envs []Env, counts func(Env) bool) (*Plan, Misfits, error) {
	if len(envs) != len(p.Hosts) {
		return nil, nil, fmt.Errorf("%d environments for %d hosts", len(envs), len(p.Hosts))
	}
	followed := *p
	followed.chosen, followed.Warnings = map[[2]int][]Path{}, slices.Clone(p.Warnings)
	var misfits Misfits
	for rank, env := range envs {
		if !counts(env) {
			continue
		}
		devices, err := p.devicesByPeer(rank, env)
		if err != nil {
			return nil, nil, err
		}
		for peer, names := range devices {
			var paths []Path
			for _, name := range names {
				path, misfit := p.pathBy(rank, peer, name)
				paths = append(paths, path)
				if path == nil {
					misfits = append(misfits, misfit)
				}
			}
			followed.chosen[[2]int{rank, peer}] = paths
		}
	}
	for a := range p.Hosts {
		for b := a + 1; b < len(p.Hosts); b++ {
			misfits = append(misfits, followed.compareEnds(a, b, p.Paths(a, b))...)
		}
	}
	return &followed, misfits, nil
}

// pathBy returns the shortest path that starts at a device, or else says why there is none.
func (p *Plan) pathBy(from, to int, device string) (path Path, misfit string) {
	n, r, d := len(p.Order), slices.Index(p.Order, from), slices.Index(p.Order, to)
	var planned []End
	for _, path := range p.Paths(from, to) {
		planned = append(planned, path.From())
	}
	why := "is not cabled there"
	for i := range p.Cables[0] {
		for _, clockwise := range []bool{true, false} {
			if len(p.Cables) == 1 && clockwise != (r == 0) {
				continue
			}
			if path := p.arc(r, d, i, clockwise); path.From().Device == device {
				if 2*path.Hops() <= n {
					return path, ""
				}
				why = "faces " + path[0].To.Host
			}
		}
	}
	return nil, fmt.Sprintf("rank %d (%s) reaches rank %d (%s) by %s, which %s: use %s", from, p.Hosts[from], to, p.Hosts[to], device, why, list(devicesOf(planned)))
}

// compareEnds makes sure that the i-th paths of two ranks are one path.
func (p *Plan) compareEnds(a, b int, planned []Path) (misfits Misfits) {
	out, back := p.Paths(a, b), p.Paths(b, a)
	if len(out) != len(back) {
		return Misfits{fmt.Sprintf("rank %d (%s) has %d paths to rank %d (%s), which has %d back", a, p.Hosts[a], len(out), b, p.Hosts[b], len(back))}
	}
	for i, path := range out {
		switch {
		case path == nil || back[i] == nil: // named already
		case !path.To().is(back[i].From()):
			misfits = append(misfits, fmt.Sprintf("path %d of rank %d (%s) leaves by %s and arrives at %s of rank %d (%s), whose map names %s for it",
				i, a, p.Hosts[a], path.From().Device, path.To().Device, b, p.Hosts[b], back[i].From().Device))
		case path.Hops() > 1 && !slices.ContainsFunc(planned, func(q Path) bool { return q.From().is(path.From()) }):
			p.warnf("the path from %v to %v is not one of the plan's, and needs routes and forwarding of its own", path.From(), path.To())
		}
	}
	return misfits
}
