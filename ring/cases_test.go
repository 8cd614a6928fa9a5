package ring

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
)

func TestKnownRings(t *testing.T) {
	var cases []struct {
		Name      string
		Inventory Inventory
		Refuse    bool
		Want      struct {
			Order    []string `json:"ring_order"`
			Flipped  []string
			Native   map[string][]string
			PeerMaps string `json:"peer_maps"`
		}
	}
	text, err := os.ReadFile("testdata/cases.json")
	if err != nil || json.Unmarshal(text, &cases) != nil || len(cases) == 0 {
		t.Fatal("cannot read the cases", err)
	}
	for _, c := range cases {
		p, err := New(c.Inventory)
		if (err != nil) != c.Refuse {
			t.Errorf("%s: got error %v", c.Name, err)
		}
		if err != nil {
			continue
		}
		got := c.Want
		got.Order, got.Flipped, got.PeerMaps = p.RingOrder(), p.Flipped(), p.PeerMaps()
		if got.Native != nil {
			got.Native = p.Native()
		}
		if !reflect.DeepEqual(got, c.Want) {
			t.Errorf("%s:\n got %v\nwant %v", c.Name, got, c.Want)
		}
	}
}
