package nixl

/*
#include <stdlib.h>
#include "agent.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"epbench/internal/threads"
)

// An Agent is one rank's end of all its connections. Only one goroutine may
// use it at a time.
type Agent struct {
	c          *C.epnixl_agent // nil once closed
	etcd       *Etcd
	peers      map[int]bool // loaded or being fetched
	registered map[Address]int64

	writes []C.epnixl_write
	inbox  []Notification
}

var hadAgent atomic.Bool

// NewAgent starts an agent with one backend. It first puts defaults for UCX in
// the environment, where the user has set none.
func (l *Library) NewAgent(config Config) (*Agent, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	if err := setDefaults(l.Path, config.NeverBlock); err != nil {
		return nil, err
	}
	a := &Agent{
		c:          (*C.epnixl_agent)(C.calloc(1, C.sizeof_epnixl_agent)),
		etcd:       config.Etcd,
		peers:      map[int]bool{},
		registered: map[Address]int64{},
	}
	if a.c == nil {
		return nil, check(C.EPNIXL_NO_MEMORY, "create a NIXL agent")
	}
	if !hadAgent.Swap(true) { // the first one loads UCX
		defer threads.Quiet()()
	}
	err := a.create(config.Rank)
	if err == nil {
		err = a.createBackend(l, config)
	}
	if err != nil {
		_ = a.Close() // the first error is the one that explains
		return nil, err
	}
	return a, nil
}

// environment guards the variables through which an agent is told of etcd.
var environment sync.Mutex

func (a *Agent) create(rank int) error {
	const endpoints, prefix = "NIXL_ETCD_ENDPOINTS", "NIXL_ETCD_NAMESPACE"
	environment.Lock()
	defer environment.Unlock()

	tried := "create a NIXL agent"
	if a.etcd != nil {
		tried += " with etcd at " + a.etcd.Endpoints
		// They stay set: before 1.5, NIXL reads them later, on another thread.
		if err := errors.Join(os.Setenv(endpoints, a.etcd.Endpoints), os.Setenv(prefix, a.etcd.Prefix)); err != nil {
			return fmt.Errorf("%s: %w", tried, err)
		}
	} else if value, set := os.LookupEnv(endpoints); set {
		_ = os.Unsetenv(endpoints)
		defer func() { _ = os.Setenv(endpoints, value) }()
	}
	return check(C.epnixl_create(a.c, C.int(rank), a.etcd != nil), tried)
}

func (a *Agent) createBackend(l *Library, config Config) error {
	plugin := C.CString(string(config.Backend))
	defer C.free(unsafe.Pointer(plugin))

	a.c.keeps_unfinished = config.Backend == Libfabric
	switch s := C.epnixl_create_backend(a.c, plugin); {
	case s == C.EPNIXL_NO_PLUGIN:
		return l.pluginError(config.Backend)
	case s < 0:
		return fmt.Errorf("NIXL's %s backend did not start; check the devices and the UCX_* and FI_* settings against its log", config.Backend)
	}
	return nil
}

// Close abandons unfinished writes, disconnects, deregisters all memory and
// removes the agent's keys from etcd. Free the memory only afterwards. Later
// calls do nothing.
func (a *Agent) Close() error {
	if a.c == nil {
		return nil
	}
	var errs []error
	for len(a.sends()) > 0 {
		C.epnixl_cancel(a.c, a.sends()[0].peer)
	}
	for peer := range a.peers {
		errs = append(errs, a.Disconnect(peer))
	}
	for at := range a.registered {
		errs = append(errs, a.Deregister(at))
	}
	if a.etcd != nil && a.c.handle != nil {
		errs = append(errs, a.withdraw())
	}

	c := a.c
	a.c = nil
	destroy := func() error {
		defer C.free(unsafe.Pointer(c))
		return check(C.epnixl_destroy(c), "destroy the NIXL agent")
	}
	if a.etcd != nil {
		return errors.Join(append(errs, a.etcd.bound(destroy))...)
	}
	return errors.Join(append(errs, destroy())...)
}
