package systest

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"epbench/internal/testenv"
)

const overEtcd = overNIXL + " --use-etcd"

// bystanders lie where a careless range of keys would take them in.
var bystanders = []string{"/epbench", "/epbench/other/1/1/0", "/epbench0", "/nixl/agents/0/metadata"}

// A store is a real etcd that others use too.
type store struct {
	*testenv.EtcdServer
	t *testing.T
}

func newStore(t *testing.T) store {
	t.Helper()
	testenv.Slow(t)
	s := store{testenv.Etcd(t), t}
	for _, key := range bystanders {
		s.call("put", map[string][]byte{"key": []byte(key), "value": []byte("theirs")}, new(any))
	}
	return s
}

func (s store) call(operation string, request, reply any) {
	s.t.Helper()
	body, err := json.Marshal(request)
	check(s.t, err)
	client := http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(s.URL+"/v3/kv/"+operation, "application/json", bytes.NewReader(body))
	check(s.t, err)
	defer response.Body.Close()
	equal(s.t, "etcd's status", response.StatusCode, http.StatusOK)
	check(s.t, json.NewDecoder(response.Body).Decode(reply))
}

// runKeys lists all but the bystanders' keys, which must still be there. The
// revision counts every change so far, from 1.
func (s store) runKeys() (keys []string, revision int) {
	s.t.Helper()
	var reply struct {
		Header struct {
			Revision int `json:",string"`
		}
		KVs []struct{ Key []byte }
	}
	s.call("range", map[string][]byte{"key": {0}, "range_end": {0}}, &reply)
	for _, kv := range reply.KVs {
		if !slices.Contains(bystanders, string(kv.Key)) {
			keys = append(keys, string(kv.Key))
		}
	}
	equal(s.t, "the bystanders' keys", len(reply.KVs)-len(keys), len(bystanders))
	return keys, reply.Header.Revision
}

func (s store) wantUsedAndClean() {
	s.t.Helper()
	keys, revision := s.runKeys()
	equal(s.t, "the keys left", strings.Join(keys, " "), "")
	equal(s.t, "having been written to", revision > 1+len(bystanders), true)
}

// untilPublished waits for this many ranks' metadata, and returns all keys of runs.
func (s store) untilPublished(j *job, ranks int) (keys []string) {
	s.t.Helper()
	j.until("metadata in etcd", func() bool {
		keys, _ = s.runKeys()
		return strings.Count(strings.Join(keys, " "), "/metadata") >= ranks
	})
	return keys
}

// serving points a command at the store.
func (s store) serving(c command, settings ...string) command {
	s.t.Helper()
	return c.onOurNetwork().withNIXL(s.t, "NIXL_ETCD_ENDPOINTS="+s.URL).behind(settings...)
}

// onOurNetwork drops the namespace that mpirun starts in. Its settings still
// keep it on loopback.
func (c command) onOurNetwork() command {
	c.prefix = c.prefix[max(0, slices.Index(c.prefix, "env")):]
	return c
}

// besideStockEtcd gives a command a network of its own, with an etcd on port 2379.
func (c command) besideStockEtcd(t *testing.T) command {
	t.Helper()
	c.env = append(slices.Clone(c.env), "STOCK_SERVER="+testenv.EtcdProgram(t))
	const start = `{ "$STOCK_SERVER" --data-dir="$TMPDIR/etcd" >etcd.log 2>&1 & } && until grep -qs 'serving.*client' etcd.log; do sleep 0.1; done`
	return c.onOurNetwork().within(unshare(t, "--net", raiseLo+" && "+start)...)
}
