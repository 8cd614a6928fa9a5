package main

import (
	"bytes"
	"fmt"
	"time"
)

func selftestTargets() (targets []target) {
	for _, transport := range []string{"shm", "nixl"} {
		start := time.Now()
		output := mpirun("./epbench", "selftest", "--format=json", "--device=cpu", "--num-processes=2", "--transport="+transport)
		detail := fmt.Sprintf("%d checks passed", bytes.Count(output, []byte(`"status":"ok"`)))
		targets = append(targets, target{transport + " selftest on 4 ranks, s", detail, time.Since(start).Seconds(), 60})
	}
	return targets
}
