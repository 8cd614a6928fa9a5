package tcp

import (
	"fmt"
	"os"
	"strconv"
)

// readTorchrun fills in the job and task 0's host from what torchrun sets. Its
// agent listens on MASTER_PORT itself, so that port only tells this job from others.
// The job's name leaves out MASTER_ADDR and the restart count, since nodes may differ in both.
func (r *Rendezvous) readTorchrun() error {
	r.Job = fmt.Sprint("torchrun ", os.Getenv("TORCHELASTIC_RUN_ID"), " ", os.Getenv("MASTER_PORT"))
	if os.Getenv("LOCAL_WORLD_SIZE") == strconv.Itoa(r.Tasks) {
		r.Host = loopback // MASTER_ADDR may be a name that does not resolve
		return nil
	}
	address := os.Getenv("MASTER_ADDR")
	host, _, ok := splitAddress(address)
	if !ok {
		return fmt.Errorf("torchrun's MASTER_ADDR is %.80q; pass --master-addr with the name of rank 0's node", address)
	}
	r.Host = host
	r.listenOnAll = true
	return nil
}
