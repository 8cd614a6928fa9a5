package tcp

import (
	"bytes"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func filled(size, with int) []byte { return bytes.Repeat([]byte{byte(with)}, size) }

func TestMessagesAreCopiedAndKeepOrder(t *testing.T) {
	links := joinAll(t, newRendezvous(t, 2))
	sizes := []int{0, 3 << 20, 1, largeSize, largeSize + 1, chunkSize, 7}
	for from, link := range links {
		for i := range 30 {
			message := filled(sizes[i%len(sizes)], i)
			check(t, link.Send(1-from, message))
			clear(message)
		}
	}
	for to, link := range links {
		if !link.Busy() && to == 0 {
			t.Error("not busy with sends that nobody has read")
		}
		for i := range 30 {
			wantMessage(t, link, 1-to, filled(sizes[i%len(sizes)], i))
		}
	}
	eventually(t, "idle", func() bool { return !links[0].Busy() && !links[1].Busy() })
}

func TestBadSends(t *testing.T) {
	link := joinAll(t, newRendezvous(t, 3))[1]
	wantError(t, link.Send(2, nil), "only to task 0")
	wantError(t, link.Send(-1, nil), "tasks 0 to 2")
	wantError(t, link.Send(3, nil), "tasks 0 to 2")
	huge := must(unix.Mmap(-1, 0, maxSize+1, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)) // costs no memory
	wantError(t, link.Send(0, huge), "1 GiB")
	check(t, unix.Munmap(huge))
	check(t, link.Finalize())
	wantError(t, link.Send(0, nil), "finalised")
	wantError(t, await(link).err, "finalised")
}

func held(link *Link) int {
	link.inbox.mutex.Lock()
	defer link.inbox.mutex.Unlock()
	return len(link.inbox.queue)
}

func TestTaskZeroHoldsFewMessages(t *testing.T) {
	const workers, flood = 12, 100
	links := joinAll(t, newRendezvous(t, workers+2))
	for _, link := range links[2:] {
		check(t, link.Send(0, filled(largeSize+1, 1)))
	}
	for range flood {
		check(t, links[1].Send(0, nil))
	}
	eventually(t, "the inbox fills", func() bool { return held(links[0]) >= largeAtOnce+smallAtOnce })
	time.Sleep(100 * time.Millisecond)
	if got := held(links[0]); got != largeAtOnce+smallAtOnce {
		t.Errorf("task 0 holds %d messages", got)
	}
	for range workers + flood {
		check(t, await(links[0]).err)
	}
}

func TestStoppedSendersDoNotShutOutTheRest(t *testing.T) {
	t.Parallel()

	links := joinAll(t, newRendezvous(t, largeAtOnce+2))
	for _, link := range links[2:] {
		check(t, put(link.peers[0].conn, uint32(1<<20)))
	}
	eventually(t, "every slot is taken", func() bool { return links[0].traffic.underWay.Load() == largeAtOnce })
	check(t, links[1].Send(0, filled(1<<20, 1)))
	wantMessage(t, links[0], 1, filled(1<<20, 1))
}

func TestLostTaskIsReportedOnceAfterItsMessages(t *testing.T) {
	for want, last := range map[string][]byte{
		"closed the connection": {0, 0, 0, 9, 'c', 'u', 't'},
		"announced a message":   {0x40, 0, 0, 1},
	} {
		m := newRendezvous(t, 3)
		m.Names = []string{"a", "b", "c"}
		links := joinAll(t, m)
		conn := links[2].peers[0].conn
		must(conn.Write(append([]byte{0, 0, 0, 2, 'h', 'i'}, last...)))
		_ = conn.Close() // its own reader may have, once task 0 hung up

		wantMessage(t, links[0], 2, []byte("hi"))
		d := await(links[0])
		wantError(t, d.err, "lost task 2 (c)", want)
		if d.from != 2 {
			t.Errorf("the loss is from task %d", d.from)
		}
		check(t, links[0].Send(2, filled(lastMessageSize, 1)))
		check(t, links[1].Send(0, []byte("still here")))
		wantMessage(t, links[0], 1, []byte("still here"))
		eventually(t, "idle", func() bool { return !links[0].Busy() })
		check(t, links[0].Finalize())
	}
}

func TestFinalizeLosesNothing(t *testing.T) {
	for from := range 2 {
		links := joinAll(t, newRendezvous(t, 2))
		leaver, stayer := links[from], links[1-from]
		for i := range 10 {
			check(t, stayer.Send(from, filled(1<<20, i))) // unread, these would cause a reset
			check(t, leaver.Send(1-from, filled(1<<20, i)))
		}
		finalized := make(chan error)
		go func() { finalized <- leaver.Finalize() }()
		time.Sleep(50 * time.Millisecond)
		for i := range 10 {
			wantMessage(t, stayer, from, filled(1<<20, i))
		}
		check(t, <-finalized)
		<-stayer.peers[from].gone
		if _, _, ok, err := stayer.Receive(); ok || err != nil {
			t.Errorf("after a endMarker: %v, %v", ok, err)
		}
	}
}

func TestAllFinalizeWithMessagesUnread(t *testing.T) {
	links := joinAll(t, newRendezvous(t, 2))
	finalized := make(chan error)
	for from, link := range links {
		for range 10 {
			check(t, link.Send(1-from, filled(1<<20, 1)))
		}
		go func() { finalized <- link.Finalize() }()
	}
	check(t, <-finalized)
	check(t, <-finalized)
}

func TestFinalizeGivesUpOnAStoppedTask(t *testing.T) {
	m := newRendezvous(t, 2)
	leader := start(m)
	admit(t, m.as(1))
	link := leader.joined(t)
	link.rendezvous.Timeout = 50 * time.Millisecond
	wantError(t, link.Finalize(), "task 1 did not take")
}

func TestAbort(t *testing.T) {
	m := newRendezvous(t, 2)
	m.Job = ""
	worker := exec.CommandContext(t.Context(), os.Args[0], m.first())
	worker.Env = append(os.Environ(), roleVariable+"=abort", tokenVariable+"="+m.Token)
	check(t, worker.Start())
	leader := start(m).joined(t)
	wantMessage(t, leader, 1, make([]byte, lastMessageSize))
	wantError(t, await(leader).err, "lost task 1")
	wantError(t, worker.Wait(), "exit status 7")
}
