package tcp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestHostlist(t *testing.T) {
	for list, want := range map[string]string{
		"n1":                    "n1",
		"b,a":                   "b a",
		"n[8-10]":               "n8 n9 n10",
		"n[008-010,7],gpu-3":    "n008 n009 n010 n7 gpu-3",
		"r[1-2]n[01,03]-ib.lan": "r1n01-ib.lan r1n03-ib.lan r2n01-ib.lan r2n03-ib.lan",
	} {
		if got, err := expandHostlist(list); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, %v", list, got, err)
		}
	}
	for _, list := range []string{
		"", "a,,b", "n[", "n]", "n[]", "n[2-1]", "n[a]", "n[1-2-3]", "n[[1]]", "n[-1]", "a b",
		"n[0-9223372036854775807]", "n[0-999][0-999]", "n[1-65536],m",
	} {
		if got, err := expandHostlist(list); err == nil {
			t.Errorf("%q: got %d hosts and no error", list, len(got))
		}
	}
}

func TestRandomHostlists(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		list, want := "head", []string{"head"}
		for range random.IntN(4) {
			list += ","
			names := []string{""}
			for range 1 + random.IntN(3) {
				width, first, count := random.IntN(4), random.IntN(110), 1+random.IntN(3)
				list += fmt.Sprintf("n[%0*d-%0*d]", width, first, width, first+count-1)
				var longer []string
				for i := range len(names) * count {
					longer = append(longer, fmt.Sprintf("%sn%0*d", names[i/count], width, first+i%count))
				}
				names = longer
			}
			want = append(want, names...)
		}
		if got, err := expandHostlist(list); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s: got %v, %v; want %v", list, got, err, want)
		}

		damaged := []byte(list)
		damaged[random.IntN(len(damaged))] = "[],-0 \x00"[random.IntN(7)]
		hosts, err := expandHostlist(string(damaged))
		if (err == nil) == (len(hosts) == 0) || len(hosts) > maxHosts || strings.ContainsAny(strings.Join(hosts, ""), "[], \x00") {
			t.Fatalf("%q: got %v, %v", damaged, hosts, err)
		}
	}
}
