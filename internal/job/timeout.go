package job

import "time"

// SetTimeout changes the longest wait with no progress. All tasks call it
// together, between runs.
func (t *Task) SetTimeout(timeout time.Duration) { t.timeout = timeout }
