package ring

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestSavedInventoriesReadAsCleanOnes(t *testing.T) {
	want := Inventory{
		{"z", []Port{{"a", "10.0.0.1/24", "mlx5_0", "0000:01:00.0", 3, 9000, 200, "ACTIVE"}, {Netdev: "b"}}},
		{"a", []Port{{Netdev: "a", IPv4: "10.0.0.2/24"}}},
	}
	marshal := func(inv Inventory) string {
		text, err := json.MarshalIndent(inv, "", "\t")
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	text := marshal(want)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{
		text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n", utf16, marshal(want[:1]) + "\n" + marshal(want[1:]),
		strings.NewReplacer(`/24"`, `/24 ", "mac": [1]`, `"z"`, `" z"`).Replace(text),
	} {
		if got, err := ReadInventory(strings.NewReader(saved)); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", saved, got, err)
		}
	}
}

func TestBadInventories(t *testing.T) {
	const host = `{"a":{"ports":{}}}`
	large, _ := json.Marshal(slices.Concat(plainSite(MaxHosts).inventory(), Inventory{{Host: "more"}}))
	for _, c := range [][2]string{
		{"", "lists no host"},
		{"[]", "a key for each host"},
		{"{\n\"a\": {},\n}", "line 3 is not JSON"},
		{host[:9], "cut short"},
		{host + host, `host "a" appears twice`},
		{`{"a":{"ports":{"p":{},"p":{}}}}`, `port "p" appears twice`},
		{`{"a":{"p":{}}}`, `host "a" has no "ports"`},
		{`{"a":{"ports":{"p":"10.0.0.1/24"}}}`, `port "p" must be an object`},
		{`{"a":{"ports":{"p":{"mtu":"9000"}}}}`, `"mtu" cannot be a JSON string`},
		{`{"a\nb":{"ports":{}}}`, "not a valid host name"},
		{`{"a":{"ports":{"p":{"rdma_device":"a\nb"}}}}`, "control character"},
		{string(large), "limit of 64 hosts"},
		{strings.Repeat(" ", largestInventory+1), "limit of 4 MiB"},
	} {
		_, err := ReadInventory(strings.NewReader(c[0]))
		wantText(t, c[1], err, c[1])
	}
}
