package job

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"epbench/internal/transport"
)

func TestAFaultKeepsItsDetailAcrossProcesses(t *testing.T) {
	refused := fmt.Errorf("start: %w", &transport.ConnectError{Transport: "shm", Err: errors.New("no such file")})
	for name, c := range map[string]struct {
		fault *fault
		want  Detail
	}{
		"a transport that does not connect": {faultOf(refused), Detail{Transport: "shm"}},
		"a signal":                          {describeDeath(syscall.WaitStatus(syscall.SIGTERM)), Detail{Signal: syscall.SIGTERM}},
		"only the words for them":           {faultOf(errors.New("connect over shm: killed by SIGTERM")), Detail{}},
	} {
		c.fault.Ranks = []int{2}
		sent, err := unmarshal(message{Fault: c.fault}.marshal())
		if err != nil {
			t.Fatal(err)
		}
		end := sessionEnd{Error: newLayout("rank", []int{3}, nil).errorOf(explain([]fault{*sent.Fault}))}
		heard, err := unmarshal(message{End: &end}.marshal())
		if err != nil {
			t.Fatal(err)
		}
		got := heard.End.Error
		if got.Rank != 2 || DetailOf(fmt.Errorf("a trial: %w", got)) != c.want {
			t.Errorf("%s: got %#v, want rank 2 and %+v", name, got, c.want)
		}
	}
}
